"""The run folder: claiming a new one, and opening one that exists."""

import json
import logging
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from filelock import FileLock, Timeout

from sonder.runs.places import make_folder, refuse_links
from sonder.runs.storage import (
    Storage,
    claimed,
    file_names,
    has_content,
    is_temporary,
    link_in_job,
    local_path,
    storage_uri,
)
from sonder.runs.trust import named_code, trust_options
from sonder.text import command_line
from sonder_cluster.files import CONFIG as CONFIG
from sonder_cluster.files import SUMMARY as SUMMARY
from sonder_cluster.interrupts import hung_up, sigterm_as_interrupt
from sonder_envs.errors import NO_ROOM, InputError, ShortageError, WriteError
from sonder_envs.inputs import parse_json
from sonder_envs.plugins import is_unnamed
from sonder_envs.writing import chosen_by_user, remove_if_empty, write_atomically, writing_to

FORMAT = 2
"""A folder's, which its config gives. Format 1 has pickles for checkpoints."""
SUMMARY_FORMAT = 1
REPORT, CSV = "report.html", "results.csv"
FIGURES, TABLES = "figures", "tables"
BASELINE = "baseline"
EXTENSION = "extension"
STOPPED = "stopped.txt"
LOCK = ".lock"
RECORDED_VERSIONS = ("sonder-rl", "numba", "numpy", "ray", "torch")

logger = logging.getLogger(__name__)

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class RunFolder:
    path: Path
    uri: str | None = None
    """The storage that the folder is copied to while it is written."""
    flush: Callable[[], None] = field(default=lambda: None, compare=False, repr=False)
    """Returns once that storage has all that the folder does."""

    def write_config(self, command: str, config: Mapping[str, Any]) -> None:
        head = {"format": FORMAT, "command": command, "versions": installed_versions()}
        self._write(CONFIG, {**head, **config})

    def upgrade(self) -> None:
        """Comes before new checkpoints, so that an older Sonder refuses them and says why."""
        if (config := self.config())["format"] < FORMAT:
            self._write(CONFIG, config | {"format": FORMAT})

    def write_summary(self, summary: Mapping[str, Any]) -> None:
        """Marks the run as finished, so it comes after every other file."""
        self._write(SUMMARY, {"format": SUMMARY_FORMAT, **summary})

    def config(self) -> dict[str, Any]:
        if not self.path.is_dir():
            raise InputError(f"{self.path}: no such folder")
        if not (self.path / CONFIG).exists():
            raise InputError(f"{self.path} is not a run folder: it has no {CONFIG}")
        return self._read(CONFIG)

    def wrong_kind(self, objection: str) -> InputError:
        """For a command that has no use for this kind of run."""
        command, place = self.config().get("command"), self.uri or self.path
        if command == "infer":
            return InputError(
                f"{place} holds what `sonder infer` found, and no training run; "
                f"its figures are in {CSV} and {SUMMARY}"
            )
        return InputError(f"{place} holds a `{command}` run, {objection}")

    def summary(self) -> dict[str, Any]:
        self.config()
        if not self.finished:
            raise InputError(f"{self.path} is unfinished: it has no {SUMMARY}")
        return self._read(SUMMARY)

    @property
    def begun(self) -> bool:
        return (self.path / CONFIG).exists()

    @property
    def finished(self) -> bool:
        return has_content(self.path / SUMMARY)

    @property
    def can_go_on(self) -> bool:
        """Whether `resume` has work to do here."""
        if self.finished:
            return self.extension.begun
        return self.begun and self.config().get("command") != "infer"

    @property
    def extension(self) -> "RunFolder":
        """Where a finished training run goes on to a larger total."""
        return RunFolder(self.path / EXTENSION)

    def latest(self) -> "RunFolder":
        """The folder to read the result from. A finished extension may be replacing this one."""
        if self.extension.finished:
            return self.extension
        path = self.path.resolve()
        if path.name == BASELINE and (extension := RunFolder(path.parent).extension).finished:
            return RunFolder(extension.path / BASELINE)
        return self

    def named_code(self) -> list[str]:
        """The user's own code that going on with this run imports."""
        folders = [self, self.extension] if self.extension.finished else [self]
        names = [name for each in folders for name in named_code(each.config(), each.path / CONFIG)]
        return list(dict.fromkeys(names))

    @property
    def resume_command(self) -> str:
        if any(map(is_unnamed, code := self.named_code())):
            return f"sonder.resume({str(self.uri or self.path)!r}), in Python"
        trust = trust_options(code)
        return command_line("sonder", "resume", self.uri or self.path, *trust)

    @contextmanager
    def writing(self, storage: Storage | None = None) -> Iterator["RunFolder"]:
        """Holds the folder as its only writer. The hold ends with the process, however it ends."""
        lock = FileLock(self.path / LOCK)
        with chosen_by_user(), writing_to(self.path):
            try:
                lock.acquire(blocking=False)
            except Timeout:
                raise InputError(f"{self.path} is in use by another run") from None
        copied = storage.mirrored_in(self.path) if storage else nullcontext(self.flush)
        try:
            with self._explaining_stops(), copied as flush:
                yield replace(self, flush=flush)
                (self.path / STOPPED).unlink(missing_ok=True)
        finally:
            lock.release()

    @contextmanager
    def _explaining_stops(self) -> Iterator[None]:
        """Tells how to go on after Ctrl-C, SIGTERM, SIGHUP, a full disk or a lack of nodes."""
        try:
            with sigterm_as_interrupt():
                yield
        except ShortageError as error:
            raise ShortageError(f"{error}. Go on with: {self.resume_command}") from None
        except (KeyboardInterrupt, OSError, SystemExit) as error:
            if isinstance(error, OSError) and error.errno in NO_ROOM:
                failure = WriteError(error.errno, error.strerror, error.filename)
                then = f"go on with: {self.resume_command}" if self.can_go_on else "try again"
                failure.advice = f"; free some space, then {then}"
                raise failure from None
            # A progress bar's last write to a closed terminal fails, in place of the interrupt.
            if not (isinstance(error, KeyboardInterrupt) or hung_up.is_set()):
                raise
            with suppress(InputError, OSError):
                self._tell_how_to_go_on()
            raise KeyboardInterrupt from None

    def _tell_how_to_go_on(self) -> None:
        message = f"Stopped. Go on with: {self.resume_command}\n"
        if self.extension.begun and not self.extension.finished:
            rounds = self.summary().get("rounds")
            message += f"The result of {rounds} rounds is kept; --rounds corrects the new total.\n"
        if hung_up.is_set():
            write_atomically(self.path / STOPPED, message)
        print(message, end="", file=sys.stderr)

    def _write(self, name: str, content: Mapping[str, Any]) -> None:
        text = json.dumps(content, indent=2, allow_nan=False)
        write_atomically(self.path / name, text + "\n")

    def _read(self, name: str) -> dict[str, Any]:
        try:
            content = parse_json((self.path / name).read_bytes())
            newer = content["format"] > FORMAT
        except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
            raise InputError(f"{self.path / name} is damaged: {error}") from None
        if newer:
            raise InputError(
                f"{self.path} has format {content['format']}, and this Sonder reads up to "
                f"{FORMAT}; upgrade Sonder"
            )
        return content


@contextmanager
def new_run(out: PathLike | None, label: str) -> Iterator[RunFolder]:
    """Claims `out`, which must be new or empty, or else a new folder under runs/.

    For a storage URI, that new folder is copied there as it is written.
    """
    uri = storage_uri(out)
    if uri and file_names(uri):
        raise not_empty(uri)
    with claimed(uri) as storage:
        is_given = out is not None and not uri and os.path.lexists(local_path(out))
        path = make_folder(None if uri else out, label)
        if not (path / LOCK).exists():
            _require_empty(path)
        try:
            with RunFolder(path, uri).writing(storage) as folder:
                _require_empty(path)
                _warn_if_temporary(folder)
                with _emptied_if_cut_short(folder):
                    yield folder
        except WriteError:
            if not is_given:
                remove_if_empty(path)
            raise


@contextmanager
def _emptied_if_cut_short(folder: RunFolder) -> Iterator[None]:
    """What a failure to write leaves of no use to `resume` would only be in a new try's way."""
    try:
        yield
    except WriteError:
        if not (folder.finished or folder.can_go_on):
            for file in folder.path.iterdir():
                file.unlink()
        raise


def holds_run(place: PathLike) -> bool:
    uri = storage_uri(place)
    return CONFIG in file_names(uri) if uri else (local_path(place) / CONFIG).is_file()


@contextmanager
def reopened_run(place: PathLike) -> Iterator[RunFolder]:
    """Holds a run that exists. One in storage is fetched into a new folder under runs/."""
    uri = storage_uri(place)
    if uri and not holds_run(uri):
        raise InputError(f"{uri} is not a run folder: it has no {CONFIG}")
    with claimed(uri) as storage:
        if uri:
            folder = RunFolder(make_folder(None, Path(urlsplit(uri).path).name), uri)
        else:
            folder = RunFolder(local_path(place))
            folder.config()
            refuse_links(folder.path)
            link_in_job(place)
        with folder.writing(storage) as held:
            _warn_if_temporary(held)
            yield held


def _warn_if_temporary(folder: RunFolder) -> None:
    if not folder.uri and is_temporary(folder.path.resolve()):
        logger.warning(
            "%s is in a Ray job's working directory, which Ray may delete. To keep a run, name it "
            "by a storage URI or by an absolute path outside that directory.",
            folder.path.absolute(),
        )


def _require_empty(path: Path) -> None:
    if any(entry.name != LOCK for entry in path.iterdir()):
        raise not_empty(path)


def not_empty(place: PathLike) -> InputError:
    return InputError(f"{place} is not empty, and no run overwrites another; choose a new --out")


@cache
def installed_versions() -> dict[str, str | None]:
    return {name: _version(name) for name in RECORDED_VERSIONS}


def _version(distribution: str) -> str | None:
    return next((found.version for found in metadata.distributions(name=distribution)), None)
