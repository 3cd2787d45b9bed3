"""Places that keep a folder's files: a disk, or storage behind a URI."""

import os
import posixpath
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from sonder_cluster.files import write_atomically
from sonder_envs.errors import InputError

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
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        write_atomically(self.folder / name, content)

    def delete(self, name: str) -> None:
        (self.folder / name).unlink(missing_ok=True)


def is_uri(place: object) -> bool:
    return isinstance(place, str) and bool(re.match(r"[A-Za-z][\w+.-]*://", place))


class UriStore:
    """Any storage that pyarrow, and so Ray, can open: s3://, gs://, abfs://, hdfs://, ..."""

    def __init__(self, uri: str) -> None:
        from pyarrow import ArrowException, fs

        try:
            self._system, root = fs.FileSystem.from_uri(uri)
        except (ArrowException, OSError, ValueError, ImportError) as error:
            raise InputError(f"cannot open {uri}: {error}") from None
        self._root = root.rstrip("/")

    def names(self) -> list[str]:
        from pyarrow.fs import FileSelector

        everything = FileSelector(self._root, allow_not_found=True, recursive=True)
        paths = [entry.path for entry in self._system.get_file_info(everything) if entry.is_file]
        return [posixpath.relpath(f"/{path}", f"/{self._root}") for path in paths]

    def read(self, name: str) -> bytes:
        with self._system.open_input_stream(f"{self._root}/{name}", compression=None) as stream:
            return stream.read()

    def write(self, name: str, content: bytes) -> None:
        with self._system.open_output_stream(f"{self._root}/{name}", compression=None) as stream:
            stream.write(content)

    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self._system.delete_file(f"{self._root}/{name}")
