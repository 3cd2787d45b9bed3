"""From the folders that a user names to the runs that they stand for."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, Field

from sonder.training.stored import StoredRun
from sonder.runs.folder import BASELINE, CONFIG, SUMMARY, RunFolder
from sonder_envs.errors import InputError
from sonder_envs.inputs import validate

COLLECTIONS = ("sweep", "reproduce")
Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]


def _has_a_value(per_seed: list[float | None]) -> list[float | None]:
    if per_seed.count(None) == len(per_seed):
        raise ValueError("no seed has a value")
    return per_seed


class _Figure(BaseModel):
    mean: Number
    low: Number | None
    high: Number | None
    per_seed: Annotated[list[Number | None], AfterValidator(_has_a_value)]


class _Summary(BaseModel):
    metrics: dict[str, _Figure]
    inferred_rewards: dict[str, dict[str, _Figure]] = {}
    episode_variances: dict[str, list[Annotated[Number, Field(ge=0)]]] = {}


class _CooperationMetrics(BaseModel):
    test_steps: _Figure
    optimal_steps: _Figure


class _CooperationSummary(BaseModel):
    metrics: _CooperationMetrics


class _Collection(BaseModel):
    outdated: set[str] = set()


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
            validate(_CooperationSummary, folder.summary(), _damaged(folder.path))
            found.cooperated.append(folder)
        else:
            found.trained.append(open_run(folder.path, trust))
    return found


def open_run(
    path: Path, trust: Collection[str], summary: dict[str, Any] | None = None
) -> StoredRun:
    run = StoredRun(path, trust, summary)
    checked = validate(_Summary, run.summary, _damaged(path))
    for table in (checked.metrics, *checked.inferred_rewards.values()):
        for name, value in table.items():
            if len(value.per_seed) != run.settings.seeds:
                raise InputError(f"{_damaged(path)}: {name!r} does not have a value for each seed")
    if any(len(each) not in (0, run.settings.seeds) for each in checked.episode_variances.values()):
        raise InputError(f"{_damaged(path)}: it does not have a variance for each seed")
    return run


def _folders(folder: RunFolder, unfinished: list[str]) -> Iterator[RunFolder]:
    """A run with its selfish twin, or the finished runs of a sweep or a study."""
    summary, config = folder.summary(), folder.config()
    if config.get("command") not in COLLECTIONS:
        yield folder
        if config.get("baseline") is True and (folder.path / BASELINE).is_dir():
            yield RunFolder(folder.path / BASELINE)
        return
    outdated = validate(_Collection, summary, _damaged(folder.path)).outdated
    paths = (file.parent for file in sorted(folder.path.glob(f"trials/*/{CONFIG}")))
    trials = [RunFolder(path) for path in paths if path.name not in outdated]
    if not any(trial.finished for trial in trials):
        raise InputError(f"{folder.path} holds no finished runs of `train` or `cooperate`")
    for trial in trials:
        if trial.finished:
            yield from _folders(trial, unfinished)
        else:
            unfinished.append(trial.path.name)


def _damaged(path: Path) -> str:
    return f"{path / SUMMARY} is damaged"
