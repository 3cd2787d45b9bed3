"""Writing files whole or not at all. A failure names the file, and leaves what was there."""

import itertools
import logging
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from io import FileIO
from pathlib import Path

from sonder_envs.errors import InputError, WriteError

Content = bytes | str

logger = logging.getLogger(__name__)


def write_atomically(path: Path, *parts: Content) -> None:
    _write_together({path: parts})


def write_files(files: Mapping[Path, Content], keeping: Collection[Path] = ()) -> None:
    """All of them, with their folders, or none.

    A different file that is at one of the paths in `keeping` is kept under another name.
    """
    with ExitStack() as undo:
        for path in files:
            for folder in reversed(path.parents):
                with writing_to(path):
                    if not folder.exists():
                        folder.mkdir(exist_ok=True)
                        undo.callback(remove_if_empty, folder)
        _write_together({path: [content] for path, content in files.items()}, keeping)
        undo.pop_all()


def export(path: Path, content: bytes) -> None:
    """Writes a file that the user named. A different one that is there is kept."""
    with chosen_by_user():
        _write_together({path: [content]}, keeping=[path])


def append(file: FileIO, content: bytes) -> None:
    """Adds all of `content` or none of it, to a file that was opened with no buffer."""
    with writing_to(file.name):
        size = file.seek(0, os.SEEK_END)
        try:
            while content:
                content = content[file.write(content) :]
        except OSError:
            file.truncate(size)
            raise


@contextmanager
def writing_to(path: object) -> Iterator[None]:
    """The system's own error names a temporary file, or on a full disk none."""
    try:
        yield
    except WriteError:
        raise
    except OSError as error:
        raise WriteError(error.errno, error.strerror or str(error), str(path)) from None


@contextmanager
def chosen_by_user() -> Iterator[None]:
    """A place that cannot be written to is then their mistake, unless it only lacks room."""
    try:
        yield
    except OSError as error:
        failure = WriteError(error.errno, error.strerror, error.filename)
        raise (failure if failure.lacks_room else InputError(str(failure))) from None


def holds(path: Path, content: bytes) -> bool:
    return path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content


def remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _write_together(
    files: Mapping[Path, Sequence[Content]], keeping: Collection[Path] = ()
) -> None:
    """No file is moved or replaced before all the new ones are on the disk."""
    partials = {path: path.with_name(f".{path.name}.partial") for path in files}
    try:
        for path, parts in files.items():
            with writing_to(path):
                _write_new(partials[path], parts)
        for path, partial in partials.items():
            with writing_to(path):
                if path in keeping:
                    _make_room(path, partial.read_bytes())
                partial.replace(path)
    finally:
        for partial in partials.values():
            with suppress(OSError):
                partial.unlink()


def _write_new(path: Path, parts: Sequence[Content]) -> None:
    # In a stranger's folder, it could be a link to any file of the user's.
    path.unlink(missing_ok=True)
    with path.open("xb") as file:
        file.writelines(part.encode() if isinstance(part, str) else part for part in parts)
        file.flush()
        os.fsync(file.fileno())


def _make_room(path: Path, content: bytes) -> None:
    """Renames a file at `path` that holds anything else, and says so."""
    if path.is_file() and not holds(path, content):
        earlier = path.read_bytes()
        names = (path.with_stem(f"{path.stem}.earlier-{number}") for number in itertools.count(1))
        kept = next(name for name in names if not name.exists() or holds(name, earlier))
        path.replace(kept)
        logger.warning("%s held something else, which is kept as %s.", path, kept.name)
