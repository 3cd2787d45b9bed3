"""From the folders that a user names to the runs that they stand for."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from sonder.runs.folder import BASELINE, CONFIG, RunFolder
from sonder.runs.schema import CooperationSummary, ExperimentSummary
from sonder.training.stored import StoredRun
from sonder_envs.errors import InputError

COLLECTIONS = ("sweep", "reproduce")


@dataclass
class Found:
    trained: list[StoredRun] = field(default_factory=list)
    cooperated: list[RunFolder] = field(default_factory=list)
    unfinished: list[str] = field(default_factory=list)
    """The trials of a sweep that have no result."""


def find_runs(paths: Iterable[Path], trust: Collection[str] = ()) -> Found:
    """Each run once, however often it is named."""
    found = Found()
    folders: dict[Path, RunFolder] = {}
    for path in paths:
        for folder in _folders(RunFolder(path), found.unfinished):
            folders.setdefault(folder.path.resolve(), folder)
    for folder in folders.values():
        if folder.config().get("command") == "cooperate":
            CooperationSummary.check(folder.summary(), folder.path)
            found.cooperated.append(folder)
        else:
            found.trained.append(StoredRun(folder.path, trust))
    return found


def _folders(folder: RunFolder, unfinished: list[str]) -> Iterator[RunFolder]:
    """A run with its selfish twin, or the finished runs of a sweep or a study."""
    summary, config = folder.summary(), folder.config()
    if config.get("command") not in COLLECTIONS:
        yield folder
        if config.get("baseline") is True and (folder.path / BASELINE).is_dir():
            yield RunFolder(folder.path / BASELINE)
        return
    # A sweep keeps the trials that it no longer names, and a study has no others.
    checked = ExperimentSummary.check(summary, folder.path)
    present = {Path(trial).name for cell in checked.cells for trial in cell.trials}
    unfinished += checked.failed
    paths = (file.parent for file in sorted(folder.path.glob(f"trials/*/{CONFIG}")))
    trials = [RunFolder(path) for path in paths if path.name in present or not checked.cells]
    if not any(trial.finished for trial in trials):
        raise InputError(f"{folder.path} holds no finished runs of `train` or `cooperate`")
    for trial in trials:
        if trial.finished:
            yield from _folders(trial, unfinished)
        else:
            unfinished.append(trial.path.name)
