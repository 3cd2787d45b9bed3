"""Places that keep a folder's files: a disk, or storage behind a URI."""

import os
import posixpath
import re
import zlib
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from sonder_cluster.checkpoints import CHECKSUM, SUFFIX
from sonder_cluster.detached import Result, detach
from sonder_envs.errors import InputError
from sonder_envs.writing import write_files

if TYPE_CHECKING:
    from pyarrow.fs import FileInfo

ANSWER_SECONDS = 10.0
PROBE_SECONDS = 1.0
# Arrow would retry Google's storage for 15 minutes, and only then give the reason.
OPTIONS = {"gs": "retry_limit_seconds=3", "gcs": "retry_limit_seconds=3"}
# These show a file only once it is whole. Others, such as Azure's, begin by emptying it.
WHOLE_WRITES = ("s3", "gcs")
SPARE = ".spare"


JOB_RUNS = "sonder-jobs"
"""The folder, under home, that keeps the runs which Ray jobs write to relative paths."""


class Store(Protocol):
    """Names are relative paths with forward slashes. A write is seen whole or not at all."""

    def names(self) -> list[str]: ...

    def read(self, name: str) -> bytes: ...

    def write(self, name: str, content: bytes) -> None: ...

    def delete(self, name: str) -> None: ...


@dataclass(frozen=True)
class DiskStore:
    folder: Path

    def names(self) -> list[str]:
        """Hidden files are locks and writes in progress, which mean nothing elsewhere."""
        return [
            Path(parent, name).relative_to(self.folder).as_posix()
            for parent, _, files in os.walk(self.folder)
            for name in files
            if not name.startswith(".")
        ]

    def read(self, name: str) -> bytes:
        return (self.folder / name).read_bytes()

    def write(self, name: str, content: bytes) -> None:
        write_files({self.folder / name: content})

    def delete(self, name: str) -> None:
        (self.folder / name).unlink(missing_ok=True)


def is_uri(place: object) -> bool:
    return isinstance(place, str) and bool(re.match(r"[A-Za-z][\w+.-]*://", place))


class UriStore:
    """Any storage that pyarrow, and so Ray, can open: s3://, gs://, abfs://, hdfs://, ...

    Every call can be interrupted, and raises TimeoutError once the storage stops answering.
    """

    def __init__(self, uri: str) -> None:
        from pyarrow import ArrowException, fs

        full, option = uri, OPTIONS.get(uri.partition(":")[0], "")
        if option and option.partition("=")[0] not in uri:
            full += f"{'&' if '?' in uri else '?'}{option}"
        try:
            self._system, root = _promptly(detach(fs.FileSystem.from_uri, full))
        except (ArrowException, OSError, ValueError, ImportError) as error:
            raise InputError(f"cannot open {uri}: {error}") from None
        self._root = root.rstrip("/")
        self._changing: Future[Any] | None = None

    def names(self) -> list[str]:
        """An empty file is an upload that was cut short, unless `recover` can complete it."""
        held = {_spared(name) or name for name, size in self._sizes().items() if size}
        return sorted(name for name in held if not posixpath.basename(name).startswith("."))

    def read(self, name: str) -> bytes:
        return self._await(detach(self._read, name))

    def write(self, name: str, content: bytes) -> None:
        # A checkpoint replaces no file, and has a checksum of its own.
        if self._system.type_name in WHOLE_WRITES or name.endswith(SUFFIX):
            return self._change(self._write, name, content)
        folder, base = posixpath.split(name)
        spare = posixpath.join(folder, f".{base}{SPARE}")
        self._change(self._write, spare, content + CHECKSUM.pack(zlib.crc32(content)))
        self._change(self._write, name, content)
        self.delete(spare)

    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self._change(self._system.delete_file, self._path(name))

    def recover(self) -> None:
        """Completes the writes that a kill cut short. Only the storage's one writer may call it."""
        for spare in self._sizes():
            if name := _spared(spare):
                held = self.read(spare)
                content, checksum = held[: -CHECKSUM.size], held[-CHECKSUM.size :]
                if checksum == CHECKSUM.pack(zlib.crc32(content)):
                    self._change(self._write, name, content)
                self.delete(spare)

    def read_note(self, name: str) -> tuple[bytes, float] | None:
        """A small file's content, and when it was last written; None if there is no such file."""

        def fetch() -> tuple[bytes, float] | None:
            info = self._info(name)
            with suppress(FileNotFoundError):
                if info.is_file:
                    return self._read(name), (info.mtime_ns or 0) / 1e9
            return None

        return _promptly(detach(fetch))

    def write_note(self, name: str, content: bytes) -> None:
        """Writes a small file, whatever long upload is going on. Readers may see it empty."""
        _promptly(detach(self._write, name, content))

    def delete_note(self, name: str, seconds: float) -> None:
        _promptly(detach(self._system.delete_file, self._path(name)), seconds)

    def _path(self, name: str) -> str:
        return f"{self._root}/{name}"

    def _info(self, name: str) -> "FileInfo":
        return self._system.get_file_info(self._path(name))

    def _sizes(self) -> dict[str, int]:
        from pyarrow.fs import FileSelector

        everything = FileSelector(self._root, allow_not_found=True, recursive=True)
        return {
            posixpath.relpath(f"/{entry.path}", f"/{self._root}"): entry.size
            for entry in self._await(detach(self._system.get_file_info, everything))
            if entry.is_file
        }

    def _read(self, name: str) -> bytes:
        with self._system.open_input_stream(self._path(name), compression=None) as stream:
            return stream.read()

    def _write(self, name: str, content: bytes) -> None:
        with self._system.open_output_stream(self._path(name), compression=None) as stream:
            stream.write(content)

    def _change(self, function: Callable[..., None], *arguments: Any) -> None:
        """One that was given up on may yet arrive, and must not undo a later one."""
        if self._changing:
            self._outlast(self._changing)
        self._changing = detach(function, *arguments)
        self._await(self._changing)

    def _await(self, call: Future[Result]) -> Result:
        self._outlast(call)
        return call.result()

    def _outlast(self, call: Future[Any]) -> None:
        """A large file or listing may take any time, while small requests are still answered."""
        while not wait([call], PROBE_SECONDS).done:
            probe = detach(self._info, SPARE)
            wait([call, probe], ANSWER_SECONDS, FIRST_COMPLETED)
            if not call.done():
                _promptly(probe, seconds_left=0)


def _spared(name: str) -> str | None:
    """The file that this one is a spare copy of, if it is one."""
    folder, base = posixpath.split(name)
    original = base[1:].removesuffix(SPARE)
    return posixpath.join(folder, original) if base == f".{original}{SPARE}" else None


def _promptly(call: Future[Result], seconds_left: float | None = None) -> Result:
    if not wait([call], ANSWER_SECONDS if seconds_left is None else seconds_left).done:
        raise TimeoutError(
            f"it gave no answer, or only asked to be tried again, for {ANSWER_SECONDS:g} seconds"
        )
    return call.result()
