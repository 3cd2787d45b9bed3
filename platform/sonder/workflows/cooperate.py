"""`sonder.cooperate`."""

import shutil
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from sonder.cooperation.config import DEFAULT_SEEDS, resolve_config, saved_summary
from sonder.display import Part
from sonder.reports.cooperation.tables import comparison, findings, verdict
from sonder.reports.exports import redraw
from sonder.runs.config import RunOptions
from sonder.runs.estimates import Estimate
from sonder.runs.folder import REPORT, PathLike
from sonder.text import command_line
from sonder.workflows.base import Reported, Workflow
from sonder_cluster.files import CHECKPOINTS
from sonder_envs.errors import InputError
from sonder_envs.inputs import whole_arguments


@dataclass(frozen=True, repr=False)
class CooperationResult(Reported):
    """`summary` is what summary.json holds; `seconds` times start-up, learning and the report."""

    summary: dict[str, Any] = field(repr=False)
    seconds: dict[str, float] = field(default_factory=dict, repr=False)

    @property
    def metrics(self) -> dict[str, Estimate]:
        return self.summary["metrics"]

    def parts(self) -> Iterator[Part]:
        yield comparison(self.summary)
        yield verdict(self.summary)
        yield from findings(self.summary)
        yield f"Report: {self.report}"
        yield f"Curves: {command_line('tensorboard', '--logdir', self.path)}"


class Cooperation(Workflow[CooperationResult]):
    def run(self) -> CooperationResult:
        self._began = time.perf_counter()
        self._seconds: dict[str, float] = {}
        result = super().run()
        shutil.rmtree(self.folder.path / CHECKPOINTS, ignore_errors=True)
        return result

    def work(self) -> dict[str, Any]:
        from sonder.cooperation.simulator import simulate_in

        return simulate_in(self.folder, self.options, self._lap)

    def write_report(self, summary: dict[str, Any]) -> None:
        from sonder.reports.cooperation.page import render_report

        redraw(self.folder.path / REPORT, render_report(self.folder, summary).html)
        self._lap("report")

    def result(self) -> CooperationResult:
        return CooperationResult(self.folder.path, saved_summary(self.folder), self._seconds)

    def _lap(self, stage: str) -> None:
        self._seconds[stage] = time.perf_counter() - self._began - sum(self._seconds.values())


@whole_arguments
def cooperate(
    scenario: PathLike,
    *,
    sharing: str | None = None,
    seed: int = 0,
    seeds: int = DEFAULT_SEEDS,
    out: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    address: str | None = None,
    cores: int | None = None,
    actors: int | None = None,
    progress: bool = False,
) -> CooperationResult:
    """Runs a scenario with its sharing rule, and beside it without sharing.

    `scenario` is a built-in name, a scenario file, a drawn maze, a Moving AI .scen file, or a
    Gymnasium environment with discrete states and actions: its id, or `package.module:function`.
    `settings` replace the scenario's by dotted keys, as in {"trials.share_every": 10}.
    `actors` is how many actors hold the agents; 0 runs in this process, without Ray. The
    results are the same either way.
    """
    config = resolve_config(scenario, settings, sharing=sharing, seed=seed, seeds=seeds)
    if actors is not None and actors < 0:
        raise InputError(f"actors must be at least 0, not {actors}")
    if actors == 0 and address:
        raise InputError("with 0 actors the run stays in this process, so it takes no address")
    return Cooperation.start(config, out, RunOptions(address, cores, progress, actors).checked())
