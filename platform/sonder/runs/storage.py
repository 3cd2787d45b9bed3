"""Run folders behind a storage URI. The run works in a local folder, which is mirrored there."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote

from sonder_cluster.mirror import Mirror
from sonder_cluster.stores import JOB_RUNS, DiskStore, UriStore, is_uri
from sonder_envs.errors import InputError, RunError

# Object stores have no locks, so a writer leaves the time here whenever it copies.
HEARTBEAT = ".writer"
SILENCE_SECONDS = 30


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
    """The relative names of all the files in a folder or behind a URI."""
    if not (uri := storage_uri(place)):
        return DiskStore(local_path(place)).names()
    with _reaching(uri):
        return [name for name in UriStore(uri).names() if name != HEARTBEAT]


def claim_storage(uri: str | None) -> None:
    """Refuses storage that another run is writing to, or that cannot be written to."""
    if uri is None:
        return
    with _reaching(uri):
        store = UriStore(uri)
        beaten = float(store.read(HEARTBEAT) or 0) if HEARTBEAT in store.names() else 0.0
        if time.time() - beaten < SILENCE_SECONDS:
            raise InputError(
                f"{uri} is in use by another run; if that was killed, try again in "
                f"{SILENCE_SECONDS} seconds"
            )
        _beat(store)


def _beat(store: UriStore) -> None:
    store.write(HEARTBEAT, str(time.time()).encode())


@contextmanager
def copied_to(uri: str | None, path: Path) -> Iterator[None]:
    """Fills `path` with what `uri` holds, which is claimed, and then keeps `uri` up to date."""
    if uri is None:
        yield
        return
    store = UriStore(uri)
    mirror = Mirror(path, store)
    with _reaching(uri):
        mirror.pull()
    try:
        with mirror.following(lambda: _beat(store)):
            yield
    finally:
        try:
            mirror.push()
            store.delete(HEARTBEAT)
        except OSError as error:
            raise RunError(f"cannot copy the run to {uri}: {error}. It is kept in {path}") from None


@contextmanager
def _reaching(uri: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot use {uri}: {error}") from None
