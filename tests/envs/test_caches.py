"""A path beneath a file cannot be written, even by root. It stands in for a read-only one."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import sonder_envs
from sonder_envs import caches

SCRIPT = """
import numba, sonder_envs, matplotlib
from sonder_envs.mazes import streams
kernels = [each for each in vars(streams).values() if hasattr(each, "py_func")]
print(kernels[0].stats.cache_path, matplotlib.get_cachedir(), sep="\\n")
"""


@pytest.fixture
def usual(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    return tmp_path / f"sonder-cache-{os.geteuid()}"


def test_a_locked_install_and_home_get_a_private_cache(tmp_path, usual):
    ignored = shutil.ignore_patterns("__pycache__")
    install = shutil.copytree(sonder_envs.__path__[0], tmp_path / "sonder_envs", ignore=ignored)
    for folder in (install, install / "mazes"):
        (folder / "__pycache__").touch()
    locked = {"HOME": os.devnull, "TMPDIR": str(tmp_path), "PYTHONPATH": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT], env=locked, capture_output=True, text=True
    )
    assert done.stderr == ""
    assert [usual in Path(line).parents for line in done.stdout.splitlines()] == [True, True]
    assert usual.stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize("flaw", [None, "open", "link", "another's"])
def test_a_folder_that_others_could_have_written_is_passed_over(tmp_path, usual, flaw, monkeypatch):
    if flaw == "another's":
        another = os.geteuid() + 1
        monkeypatch.setattr(os, "geteuid", lambda: another)
        usual = tmp_path / f"sonder-cache-{another}"
    usual.mkdir(0o700)
    if flaw == "open":
        usual.chmod(0o777)
    if flaw == "link":
        usual.symlink_to(usual.rename(tmp_path / "elsewhere"))
    found = caches._private_folder.__wrapped__()
    assert (found == usual) == (flaw is None)
    assert found.stat().st_mode & 0o777 == 0o700


def test_folders_that_can_be_written_are_left_alone(tmp_path, monkeypatch):
    for name in ("NUMBA_CACHE_DIR", "MPLCONFIGDIR", "XDG_CACHE_HOME", "XDG_CONFIG_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    before = dict(os.environ)
    caches.ensure_caches()
    assert dict(os.environ) == before
