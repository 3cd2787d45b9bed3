"""Writing pages and their exports. None takes the place of another result or a user's file."""

import itertools
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, NamedTuple

from sonder.runs.folder import CONFIG, REPORT, PathLike
from sonder.tables import LATEX_MARK
from sonder_envs.errors import InputError
from sonder_envs.writing import chosen_by_user, holds, write_files

OUR_MARK = re.compile(
    r"\A<!doctype html>.{,600}<title>[^<]* · Sonder</title>|\A%PDF.*/Creator \(Sonder\)".encode()
    + rb"|\A"
    + re.escape(LATEX_MARK.encode()),
    re.DOTALL,
)
LARGEST_REPORT = 2**26
OTHER_FORMATS = {
    **dict.fromkeys((".pdf", ".png", ".svg"), "--pdf DIR writes each chart as PDF"),
    ".tex": "--latex DIR writes each table",
}


class Destination(NamedTuple):
    path: Path
    chosen_by: Literal["the folder", "the user", "default"]

    def write(self, page: str, exports: Mapping[Path, bytes]) -> tuple[Path, list[Path]]:
        """Returns where they went. It writes nothing if a user's file is in the way."""
        with chosen_by_user():
            path, exports = self.path, _free_names(exports)
            if self.chosen_by == "default":
                (path,) = _free_names({path: page.encode()})
            is_redrawn = self.chosen_by == "the folder" and _is_ours(path)
            write_files({**exports, path: page}, keeping=[] if is_redrawn else [path])
        return path, list(exports)


def destination(out: PathLike | None, default: Path, own: Path | None) -> Destination:
    """`own` is where the page belongs, if it is one folder's page about itself."""
    with chosen_by_user():
        path = default if out is None else Path(out).expanduser()
        is_folder = out is not None and (path.is_dir() or str(out).endswith(os.sep))
        path = path / REPORT if is_folder else path
        if advice := OTHER_FORMATS.get(path.suffix.lower()):
            raise InputError(f"--out names an HTML page, and not {path.name}; {advice}")
        _require_ours(path)
    if own and path.resolve() == own.resolve():
        return Destination(path, "the folder")
    if out is None or is_folder:
        return Destination(path, "default")
    if _is_own_page(path):
        raise InputError(f"{path} is its folder's own page; choose another --out")
    return Destination(path, "the user")


def require_folder(place: PathLike | None, option: str) -> None:
    path = Path(place or ".").expanduser()
    with chosen_by_user():
        is_file = not path.is_dir() and (path.suffix.lower() in OTHER_FORMATS or path.exists())
    if is_file:
        raise InputError(f"{option} takes a folder for several files, and not the file {path}")


def save(files: Mapping[Path, bytes | str]) -> None:
    """A different file that is in the way is kept under another name."""
    write_files(files, keeping=files)


def redraw(path: Path, page: str) -> None:
    """Writes a folder's page about itself, in place of the one that Sonder drew before."""
    write_files({path: page}, keeping=[] if _is_ours(path) else [path])


def _free_names(files: Mapping[Path, bytes]) -> dict[Path, bytes]:
    """The files under their own names or, if any of those is taken, all under one number."""

    def is_free(path: Path, content: bytes) -> bool:
        return not _is_own_page(path) and (not os.path.lexists(path) or holds(path, content))

    for path in files:
        _require_ours(path)
    suffixes = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
    sets = ({p.with_stem(p.stem + end): data for p, data in files.items()} for end in suffixes)
    return next(named for named in sets if all(itertools.starmap(is_free, named.items())))


def _is_own_page(path: Path) -> bool:
    return path.name.lower() == REPORT and path.with_name(CONFIG).is_file()


def _is_ours(path: Path) -> bool:
    small = path.is_file() and path.stat().st_size <= LARGEST_REPORT
    return small and bool(OUR_MARK.match(path.read_bytes()))


def _require_ours(path: Path) -> None:
    if os.path.lexists(path) and not _is_ours(path):
        raise InputError(f"{path} is not a Sonder report; move it, or choose another place")
