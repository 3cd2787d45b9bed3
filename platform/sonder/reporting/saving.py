"""Writing a report's files. An earlier report is replaced, and any other file never is."""

import re
from collections.abc import Mapping
from pathlib import Path

from sonder_cluster.files import write_atomically
from sonder_envs.errors import InputError

REPORT = "report.html"
OUR_MARK = re.compile(
    r"\A<!doctype html>.{,600}<title>[^<]* · Sonder</title>|\A%PDF.*/Creator \(Sonder\)".encode(),
    re.DOTALL,
)
LARGEST_REPORT = 2**26


def require_replaceable(path: Path) -> None:
    try:
        if not (path.exists() or path.is_symlink()):
            return
        small = path.is_file() and path.stat().st_size <= LARGEST_REPORT
        ours = small and OUR_MARK.match(path.read_bytes())
    except OSError as error:
        raise InputError(f"cannot write to {path}: {error.strerror}") from None
    if not ours:
        raise InputError(
            f"{path} exists and is not a Sonder report; move it, or choose another place"
        )


def save(files: Mapping[Path, bytes | str]) -> None:
    """Writes none of them if one is in the way."""
    for path in files:
        require_replaceable(path)
    for path, content in files.items():
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, content)
        except OSError as error:
            raise InputError(f"cannot write to {path}: {error.strerror}") from None
