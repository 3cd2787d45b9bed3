"""Somewhere to cache compiled code and fonts when the install and HOME are read-only.

Numba and Matplotlib are told through their variables, so neither is imported for it.
"""

import os
import stat
import sys
import tempfile
from functools import cache
from pathlib import Path


def ensure_caches() -> None:
    """Changes nothing for a library that has a folder to write in."""
    in_install = str(Path(__file__).with_name("__pycache__"))
    in_home = _in_home("XDG_CACHE_HOME", "~/.cache", "numba")
    if not any(map(_is_writable, (os.environ.get("NUMBA_CACHE_DIR"), in_install, in_home))):
        _move_numba()
    usual = os.environ.get("MPLCONFIGDIR") or _in_home("XDG_CONFIG_HOME", "~/.config", "matplotlib")
    if not _is_writable(usual) and (folder := _private_folder()):
        os.environ["MPLCONFIGDIR"] = str(folder / "matplotlib")


def _in_home(variable: str, default: str, library: str) -> str | None:
    """None for a user who has no home."""
    try:
        return str(Path(os.environ.get(variable) or default, library).expanduser())
    except RuntimeError:
        return None


def _move_numba() -> None:
    if folder := _private_folder():
        os.environ["NUMBA_CACHE_DIR"] = str(folder / "numba")
        if numba := sys.modules.get("numba"):
            numba.config.reload_config()
    else:
        # Numba has no setting for going without a cache.
        from numba.core.dispatcher import Dispatcher

        Dispatcher.enable_caching = lambda self: None  # type: ignore[method-assign]


def _is_writable(folder: str | None) -> bool:
    """Whether it can be written in, or made."""
    if not folder:
        return False
    path = Path(folder).absolute()
    nearest = next(filter(os.path.lexists, (path, *path.parents)))
    return os.access(nearest, os.W_OK | os.X_OK) and nearest.is_dir()


@cache
def _private_folder() -> Path | None:
    """A cache holds code, so a folder that anyone else could have written in is passed over."""
    try:
        folder = Path(tempfile.gettempdir(), f"sonder-cache-{os.geteuid()}")
        if not os.path.lexists(folder):
            folder.mkdir(0o700, exist_ok=True)
        found = folder.lstat()
        is_closed = stat.S_ISDIR(found.st_mode) and found.st_mode & 0o777 == 0o700
        if is_closed and found.st_uid == os.geteuid():
            return folder
        return Path(_until_exit().name)
    except OSError:
        return None


@cache
def _until_exit() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="sonder-cache-", ignore_cleanup_errors=True)
