PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --constraint constraints.txt
INSTALL := $(PIP) --editable

# On Linux, PyPI's torch brings about 3 GB of CUDA. TORCH=pypi takes it even without a GPU.
CHOSEN := $(patsubst .venv/torch-%,%,$(wildcard .venv/torch-*))
SUITED = $(shell [ "$$(uname)" = Linux ] && ! nvidia-smi -L >/dev/null 2>&1 && echo cpu || echo pypi)
TORCH ?= $(or $(CHOSEN),$(SUITED))
CPU_TORCH := $(shell grep '^torch==' constraints.txt)+cpu
CPU_INDEX := https://download.pytorch.org/whl/cpu

.PHONY: demo test install install-dev

demo: install
	$(BIN)/sonder train assistive-1 --baseline

test: install-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

install: .venv/installed
install-dev: .venv/installed-dev

.venv/installed: pyproject.toml .venv/torch-$(TORCH)
	$(INSTALL) .
	touch $@

.venv/installed-dev: pyproject.toml .venv/torch-$(TORCH)
	$(INSTALL) ".[dev]"
	touch $@ .venv/installed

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
