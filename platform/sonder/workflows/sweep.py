"""`sonder.sweep`."""

import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sonder.display import Part
from sonder.experiments.cells import SweepConfig
from sonder.experiments.earlier import inheriting, keep_results, outdated_trials
from sonder.experiments.planner import plan
from sonder.experiments.results import CellResult, gather
from sonder.experiments.runner import run_trials
from sonder.experiments.sweep_file import read_sweep
from sonder.experiments.trials import State, describe
from sonder.runs.config import RunOptions
from sonder.runs.folder import (
    CONFIG,
    CSV,
    REPORT,
    SUMMARY,
    PathLike,
    RunFolder,
    holds_run,
    not_empty,
    reopened_run,
)
from sonder.runs.storage import file_names, local_path, storage_uri
from sonder.terminal import say
from sonder.text import command_line
from sonder.training.config import TrainingConfig
from sonder.training.session import require_device
from sonder.workflows.base import Reported, Workflow
from sonder_cluster.addresses import chosen_address
from sonder_cluster.stores import DiskStore, UriStore
from sonder_envs.inputs import whole_arguments
from sonder_envs.writing import holds, write_files

if TYPE_CHECKING:
    import pandas

MOST_ROWS_SHOWN = 40


@dataclass(frozen=True)
class SweepPlan:
    """The state of each trial, by its name and seeds. All but those that are `done` would run."""

    trials: dict[str, State]

    def show(self) -> None:
        for name, state in self.trials.items():
            if state != "done":
                say(f"{state:<10}  {name}")
        done = Counter(self.trials.values())["done"]
        say(f"Trials to run: {len(self.trials) - done}. Done already: {done}.")


@dataclass(frozen=True, repr=False)
class SweepResult(Reported):
    """`cells` has the figures of each combination, and `failed` the reason for each failure."""

    cells: list[CellResult] = field(repr=False)
    failed: dict[str, str]
    uri: str | None = None

    @property
    def csv(self) -> Path:
        return self.path / CSV

    def parts(self) -> Iterator[Part]:
        from sonder.reports.sweep import brief_results

        yield brief_results(self.cells, MOST_ROWS_SHOWN)
        if (more := len(self.cells) - MOST_ROWS_SHOWN) > 0:
            yield f"The report has {more:,} more rows."
        for name, reason in self.failed.items():
            yield f"Failed: {name}: {reason}"
        yield f"Report:      {self.report}"
        yield f"CSV:         {self.csv}"
        yield f"TensorBoard: {command_line('tensorboard', '--logdir', self.path)}"
        if self.uri:
            yield f"Stored at:   {self.uri}"

    def frame(self) -> "pandas.DataFrame":
        """A row for each combination, with every metric."""
        from sonder.reports.sweep import results

        return results(self.cells).frame()


class Sweep(Workflow[SweepResult]):
    @property
    def has_work(self) -> bool:
        """A finished sweep still runs the trials that failed."""
        return True

    def work(self) -> dict[str, Any]:
        folder, config = self.folder, SweepConfig.read(self.folder)
        planned = plan(config, file_names(folder.path))
        if any(each.state != "done" for each in planned):
            # No row may mix the seeds of old code with those of new.
            config = config.with_present_code()
            _begin(folder, config)
            planned = plan(config, file_names(folder.path))
        failed = run_trials(folder, [each.trial for each in planned], self.options, config.threads)
        return {
            "cells": gather(folder, config, planned),
            "failed": failed,
            "outdated": outdated_trials(config, DiskStore(folder.path)),
        }

    def write_report(self, summary: dict[str, Any]) -> None:
        from sonder.reports.sweep import every_seed, render_report, write_hparams

        path, cells = self.folder.path, summary["cells"]
        page = render_report(SweepConfig.read(self.folder), cells, summary["failed"])
        files = {path / CSV: every_seed(cells).csv(), path / REPORT: page.html}
        if not all(holds(file, text.encode()) for file, text in files.items()):
            keep_results(self.folder)
        write_files(files)
        write_hparams(path / "hparams", cells)

    def result(self) -> SweepResult:
        summary = self.folder.summary()
        return SweepResult(self.folder.path, summary["cells"], summary["failed"], self.folder.uri)


@whole_arguments
def sweep(
    file: PathLike,
    *,
    out: PathLike | None = None,
    dry_run: bool = False,
    address: str | None = None,
    cores: int | None = None,
    progress: bool = True,
) -> SweepResult | SweepPlan:
    """Runs every combination in a sweep file on Ray Tune, and compares the results.

    If `out` holds an earlier sweep, only trials that are new, unfinished or failed run. With
    `dry_run`, nothing runs or is written, and the plan is returned.
    """
    config = read_sweep(Path(file).expanduser())
    if dry_run:
        names = [] if out is None else _files_of_sweep(out)
        if out is not None and names:
            uri = storage_uri(out)
            config = inheriting(config, UriStore(uri) if uri else DiskStore(local_path(out)))
        return SweepPlan({describe(each.trial): each.state for each in plan(config, names)})
    options = RunOptions(address, cores, progress).checked()
    if out is None or not holds_run(out):
        _require_gpu(config, options)
        return Sweep.start(config, out, options)
    with reopened_run(out) as folder:
        _require_sweep(folder)
        _begin(folder, inheriting(config, DiskStore(folder.path)))
        return Sweep(folder, options).run()


def _require_gpu(config: SweepConfig, options: RunOptions) -> None:
    """For trials that name it. Those of a Ray that is running may find one on another node."""
    ray = sys.modules.get("ray")
    if not (chosen_address(options.address) or (ray and ray.is_initialized())):
        for cell in config.cells:
            if config.trial(cell).needs_gpu:
                values = {key: value for key, value in cell.config.items() if key != "code"}
                require_device(TrainingConfig.model_validate(values))


def _begin(folder: RunFolder, config: SweepConfig) -> None:
    """Makes `config` the folder's. Unless that changes nothing, its results so far are put by."""
    values = config.model_dump(mode="json")
    if folder.finished:
        same = values.items() <= ({"inherited": {}} | folder.config()).items()
        if same and all(each.state == "done" for each in plan(config, file_names(folder.path))):
            return
        keep_results(folder)
        folder.flush()
        (folder.path / SUMMARY).unlink()
    config.write(folder)


def _files_of_sweep(out: PathLike) -> list[str]:
    """Without writing, it refuses a folder that the sweep itself would."""
    names = file_names(out)
    if names and CONFIG not in names:
        raise not_empty(out)
    if names and not storage_uri(out):
        _require_sweep(RunFolder(local_path(out)))
    return names


def _require_sweep(folder: RunFolder) -> None:
    if folder.config().get("command") != "sweep":
        raise folder.wrong_kind("and no run overwrites another")
