"""Giving a training run a new total of rounds.

A finished run is extended in a run folder of its own, `extension/`, and stays as it is meanwhile.
Writing the summary there is the switch: from then on readers open that folder, until its files
have replaced the run's own.
"""

import logging
import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from sonder.runs.config import RunOptions
from sonder.runs.folder import BASELINE, CONFIG, SUMMARY, RunFolder
from sonder.training.config import TrainingConfig
from sonder.training.session import train_in
from sonder_cluster.checkpoints import Checkpoints, checkpoint_files, refusing_misfits
from sonder_cluster.files import CHECKPOINTS, TENSORBOARD
from sonder_cluster.stores import DiskStore
from sonder_envs.errors import InputError, WriteError
from sonder_envs.inputs import validate
from sonder_policies.settings import TrainingSettings

# A total that is cut by more than this factor was a mistake, whose schedule is to leave no trace.
MISTAKE_FACTOR = 2

logger = logging.getLogger(__name__)


def new_total(folder: RunFolder, rounds: int | None) -> AbstractContextManager[None]:
    """For the block that finishes an unfinished run, to the total `rounds` if that is given."""
    if rounds is None:
        return nullcontext()
    config = TrainingConfig.read(folder)
    changed = _with_rounds(config, rounds)
    total = changed.settings.total_rounds
    if total < config.settings.total_rounds and total < (done := _rounds_done(folder)):
        raise InputError(f"--rounds is the new total, and this run has done {done:,} already")
    return _replanned(folder, changed)


def extend(folder: RunFolder, rounds: int | None, options: RunOptions) -> None:
    """Trains a finished run's extension to the total `rounds`, or to the one that it has."""
    config = TrainingConfig.read(folder)
    extension, finished = folder.extension, config.settings.total_rounds
    planned = _planned(extension)
    longer = _with_rounds(config, (planned or finished) if rounds is None else rounds)
    if (total := longer.settings.total_rounds) == finished:
        if planned:
            _remove(extension)
        return
    if total < finished:
        back = f", or {finished} to drop its unfinished extension" if planned else ""
        raise InputError(
            f"--rounds is the new total, so it must be over this run's {finished:,}{back}"
        )
    if not checkpoint_files(folder.path / CHECKPOINTS):
        raise InputError(f"{folder.path} has no checkpoint to extend; train it anew")
    if total < planned and (planned > MISTAKE_FACTOR * total or _rounds_done(extension) > total):
        logger.warning("The extension starts again from the finished %s rounds.", f"{finished:,}")
        planned = 0
    if not planned:
        _remove(extension)
        folder.flush()
    try:
        for part in ("", BASELINE):
            _copy_progress(folder.path / part, extension.path / part)
        with _replanned(extension, longer):
            extension.write_summary(train_in(extension, options))
    except WriteError:
        if not extension.begun:
            _remove(extension)
        raise


def switch(folder: RunFolder, write_report: Callable[[dict[str, Any]], None]) -> None:
    """Cut short at any point, it leaves the new result whole, and can be done again."""
    extension = folder.extension
    folder.flush()
    names = DiskStore(extension.path).names()
    _copy(extension.path, folder.path, sorted(names, key=lambda name: name == SUMMARY))
    for checkpoints in _checkpoint_folders(folder):
        for path in checkpoint_files(checkpoints)[:-1]:
            path.unlink()
    try:
        write_report(folder.summary())
    except InputError as error:
        logger.warning("The report was not drawn again: %s", error)
    folder.flush()
    _remove(extension)


def _with_rounds(config: TrainingConfig, rounds: int) -> TrainingConfig:
    settings = validate(TrainingSettings, config.settings.model_dump() | {"rounds": rounds}, "")
    return config.model_copy(update={"settings": settings})


def _planned(extension: RunFolder) -> int:
    return TrainingConfig.read(extension).settings.total_rounds if extension.begun else 0


def _rounds_done(folder: RunFolder) -> int:
    """By the run or by its baseline, whichever is farther."""
    done = [0]
    for path in _checkpoint_folders(folder):
        with refusing_misfits(path):
            if state := Checkpoints(path).load():
                done.append(int(state["agent"]["rounds"]))
    return max(done)


@contextmanager
def _replanned(folder: RunFolder, config: TrainingConfig) -> Iterator[None]:
    """A refusal that comes before any progress leaves the plan as it was."""
    before = _newest_checkpoints(folder)
    earlier = TrainingConfig.read(folder) if folder.begun else None
    config.write(folder)
    try:
        yield
    except InputError:
        if _newest_checkpoints(folder) == before:
            earlier.write(folder) if earlier else _remove(folder)
        raise


def _newest_checkpoints(folder: RunFolder) -> list[list[Path]]:
    return [checkpoint_files(path)[-1:] for path in _checkpoint_folders(folder)]


def _checkpoint_folders(folder: RunFolder) -> list[Path]:
    return [folder.path / CHECKPOINTS, folder.path / BASELINE / CHECKPOINTS]


def _copy_progress(source: Path, target: Path) -> None:
    """A checkpoint comes last, so a copy that has one is whole."""
    if not checkpoint_files(target / CHECKPOINTS):
        for part in (TENSORBOARD, CHECKPOINTS):
            _copy(source / part, target / part, sorted(DiskStore(source / part).names())[::-1])


def _copy(source: Path, target: Path, names: list[str]) -> None:
    for name in names:
        DiskStore(target).write(name, DiskStore(source).read(name))


def _remove(extension: RunFolder) -> None:
    """Without these two files, what is left counts for nothing."""
    for name in (SUMMARY, CONFIG):
        (extension.path / name).unlink(missing_ok=True)
    if extension.path.exists():
        shutil.rmtree(extension.path)
