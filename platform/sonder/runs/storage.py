"""Run folders behind a storage URI. The run works in a local folder, which is mirrored there."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from sonder_cluster.files import SUMMARY
from sonder_cluster.heartbeat import Heartbeat
from sonder_cluster.mirror import Mirror
from sonder_cluster.stores import JOB_RUNS, DiskStore, UriStore, is_uri
from sonder_envs.errors import InputError, RunError

logger = logging.getLogger(__name__)


def storage_uri(place: str | os.PathLike[str] | None) -> str | None:
    """None for a path, and for a file:// URI, which is used as one."""
    return str(place) if is_uri(place) and not str(place).startswith("file://") else None


def local_path(place: str | os.PathLike[str]) -> Path:
    if is_uri(place):
        return Path(unquote(str(place).removeprefix("file://")))
    path = Path(place).expanduser()
    was_uploaded = path.exists() and not path.is_symlink()
    if is_temporary(path) and not path.is_absolute() and not was_uploaded:
        return (Path.home() / JOB_RUNS / path).resolve()
    return path


def is_temporary(path: Path) -> bool:
    """Whether it is in a Ray job's copy of its `--working-dir`, which Ray may delete."""
    return "working_dir_files" in path.absolute().parts


def link_in_job(place: str | os.PathLike[str]) -> None:
    """Lets the rest of a job read a run by the relative path that it was written to."""
    path = Path(place).expanduser()
    if is_uri(place) or path.is_symlink():
        return
    if (kept := local_path(place)) != path:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(kept)


def file_names(place: str | os.PathLike[str]) -> list[str]:
    """The relative names of the files in a folder or behind a URI, but for cut-short summaries."""
    if not (uri := storage_uri(place)):
        path = local_path(place)
        names = DiskStore(path).names()
        return [name for name in names if not name.endswith(SUMMARY) or has_content(path / name)]
    with _reaching(uri):
        return UriStore(uri).names()


def has_content(path: Path) -> bool:
    """A kill during an upload can leave an empty file, and a download brings that along."""
    return path.is_file() and path.stat().st_size > 0


@dataclass(frozen=True)
class Storage:
    """A URI that this process is the one writer of."""

    uri: str
    store: UriStore
    heartbeat: Heartbeat

    @contextmanager
    def mirrored_in(self, path: Path) -> Iterator[Callable[[], None]]:
        """Fills `path` with what is stored, and then keeps the storage up to date.

        Yields a function that returns once all that `path` holds is stored.
        """
        mirror = Mirror(path, self.store, self.heartbeat.require_alive)

        def flush() -> None:
            try:
                mirror.push()
            except OSError as error:
                raise RunError(
                    f"cannot copy the run to {self.uri}: {error}. It is kept in {path}"
                ) from None

        with _reaching(self.uri):
            self.store.recover()
            mirror.pull()
        try:
            with mirror.following():
                yield flush
        finally:
            try:
                flush()
            except KeyboardInterrupt:
                logger.warning("The upload was stopped, so the latest files are only in %s.", path)
                raise


@contextmanager
def claimed(uri: str | None) -> Iterator[Storage | None]:
    """Refuses storage that another run is writing to, or that cannot be written to."""
    if uri is None:
        yield None
        return
    with ExitStack() as stack:
        with _reaching(uri):
            store = UriStore(uri)
            stack.enter_context((heartbeat := Heartbeat(store, uri)).beating())
        yield Storage(uri, store, heartbeat)


@contextmanager
def _reaching(uri: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot use {uri}: {error}") from None
