"""Writing pages, PDFs and CSV files. None takes the place of another result or a user's file."""

import itertools
import os
import re
from collections.abc import Mapping
from pathlib import Path

from sonder.runs.folder import CONFIG
from sonder_cluster.files import write_atomically
from sonder_envs.errors import InputError
from sonder_envs.exports import holds, make_room

REPORT = "report.html"
OUR_MARK = re.compile(
    r"\A<!doctype html>.{,600}<title>[^<]* · Sonder</title>|\A%PDF.*/Creator \(Sonder\)".encode(),
    re.DOTALL,
)
LARGEST_REPORT = 2**26


def require_ours(path: Path) -> None:
    if not os.path.lexists(path):
        return
    small = path.is_file() and path.stat().st_size <= LARGEST_REPORT
    if not (small and OUR_MARK.match(path.read_bytes())):
        raise InputError(
            f"{path} exists and is not a Sonder report; move it, or choose another place"
        )


def is_own_page(path: Path) -> bool:
    """Whether it is the place of a run's, a sweep's or a study's page about itself."""
    return path.name.lower() == REPORT and path.with_name(CONFIG).is_file()


def free_names(files: Mapping[Path, bytes]) -> dict[Path, bytes]:
    """The files under their own names or, if any of those is taken, all under one number."""

    def is_free(path: Path, content: bytes) -> bool:
        return not is_own_page(path) and (not os.path.lexists(path) or holds(path, content))

    for path in files:
        require_ours(path)
    suffixes = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
    sets = ({p.with_stem(p.stem + end): data for p, data in files.items()} for end in suffixes)
    return next(named for named in sets if all(itertools.starmap(is_free, named.items())))


def save(files: Mapping[Path, bytes | str]) -> None:
    """A different file that is in the way is kept under another name."""
    for path, content in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        data = content.encode() if isinstance(content, str) else content
        write_atomically(path, make_room(path, data))


def redraw(path: Path, page: str) -> None:
    """Writes a folder's page about itself, in place of the one that Sonder drew before."""
    if path.is_file() and OUR_MARK.match(path.read_bytes()):
        write_atomically(path, page)
    else:
        save({path: page})
