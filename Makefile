PYTHON ?= python3
BIN := .venv/bin
# The heavy extras have an environment of their own, which also sees all that is in the main one.
# Triton and numba-cuda change how torch and Numba behave, so the main one must not see them.
EXTRAS := .venv/extras
PIP_OPTIONS := --quiet --no-compile --constraint constraints.txt
PIP := $(BIN)/pip install $(PIP_OPTIONS)
PACKAGES := -c 'import sysconfig; print(sysconfig.get_path("purelib"))'
INSTALL := $(PIP) --editable
# pip would compile on one core, and every package's tests too. A few files suit only a newer Python.
COMPILEALL := $(BIN)/python -m compileall -qq -x '/site-packages/(.*/)?(tests?|pip|mypyc?)/'
COMPILE := $(COMPILEALL) -j 0 .venv/lib platform cluster policies envs || true
# On the core that pip leaves idle.
MEANWHILE := $(COMPILEALL) .venv/lib/*/site-packages/torch &

# On Linux, PyPI's torch brings about 3 GB of CUDA. TORCH=pypi takes it even without a GPU.
CHOSEN := $(patsubst .venv/torch-%,%,$(wildcard .venv/torch-*))
SUITED = $(shell [ "$$(uname)" = Linux ] && ! nvidia-smi -L >/dev/null 2>&1 && echo cpu || echo pypi)
TORCH ?= $(or $(CHOSEN),$(SUITED))
CPU_TORCH := $(shell grep '^torch==' constraints.txt)+cpu
CPU_INDEX := https://download.pytorch.org/whl/cpu

.PHONY: demo test test-extras docs types pytest install install-dev install-extras

demo: install
	$(BIN)/sonder train assistive-1 --baseline

test: install-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(MAKE) --no-print-directory --jobs 2 pytest types docs

# Some of these tests call the main environment's `ray`.
test-extras: install-extras
	PATH="$$PWD/$(BIN):$$PATH" $(EXTRAS)/bin/python -m pytest -m extras --numprocesses 2 --dist worksteal
	$(EXTRAS)/bin/python benchmarks/gpu_compile.py

types: install-dev
	$(BIN)/mypy

# Not --quiet, under which a broken link no longer fails the build.
docs: install-dev
	$(BIN)/mkdocs build

pytest: install-dev
	$(BIN)/pytest --numprocesses 2 --dist loadgroup --no-loadscope-reorder

install: .venv/installed
install-dev: .venv/installed-dev
install-extras: $(EXTRAS)/installed

.venv/installed: pyproject.toml .venv/torch-$(TORCH)
	$(MEANWHILE) $(INSTALL) . && wait
	$(COMPILE)
	touch $@

.venv/installed-dev: pyproject.toml .venv/torch-$(TORCH)
	$(MEANWHILE) $(INSTALL) ".[dev]" && wait
	$(COMPILE)
	touch $@ .venv/installed

$(EXTRAS)/installed: .venv/installed-dev
	$(BIN)/python -m venv --without-pip $(EXTRAS)
	echo "import site; site.addsitedir(r'''$$($(BIN)/python $(PACKAGES))''')" \
	  > "$$($(EXTRAS)/bin/python $(PACKAGES))/main.pth"
	$(EXTRAS)/bin/python -m pip install $(PIP_OPTIONS) --editable ".[cuda]"
	touch $@

# pip's own sources come first, for machines that have a mirror and no internet.
.venv/torch-cpu: constraints.txt | .venv
	$(PIP) --no-deps $(CPU_TORCH) 2>/dev/null || $(PIP) --no-deps --index-url $(CPU_INDEX) $(CPU_TORCH) \
	  || { echo "No CPU build of torch was found. 'make TORCH=pypi' takes PyPI's, with 3 GB of CUDA." >&2; exit 1; }
	rm -f .venv/torch-*
	touch $@

.venv/torch-pypi: constraints.txt | .venv
	[ ! -e .venv/torch-cpu ] || $(BIN)/pip uninstall --quiet --yes torch
	rm -f .venv/torch-*
	touch $@

.venv:
	$(PYTHON) -m venv .venv
