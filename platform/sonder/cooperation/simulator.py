"""Runs a config to its end in a run folder, from the newest checkpoint if there is one."""

import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sonder.cooperation.config import require_runnable, saved_config, saved_summary
from sonder.reports.cooperation.tables import comparison, verdict
from sonder.reports.exports import REPORT
from sonder.runs.estimates import Estimate
from sonder.runs.folder import RunFolder
from sonder.text import command_line
from sonder.terminal import progress_bar, say
from sonder_cluster.checkpoints import keeping_checkpoints
from sonder_cluster.files import write_atomically
from sonder_cluster.tabular.scenario import Scenario

if TYPE_CHECKING:
    from sonder_cluster.tabular.team import Team

RAY_LOG = "ray.log"
CHECKPOINTS = "checkpoints"
PROGRESS_UNITS = 1000


@dataclass(frozen=True)
class CooperationResult:
    """`summary` is what summary.json holds; `seconds` times start-up, learning and the report."""

    path: Path
    summary: dict[str, Any] = field(repr=False)
    seconds: dict[str, float] = field(default_factory=dict, repr=False)

    @property
    def metrics(self) -> dict[str, Estimate]:
        return self.summary["metrics"]

    @property
    def report(self) -> Path:
        return self.path / REPORT

    def show(self) -> None:
        """Prints the outcome, and the paths to open."""
        comparison(self.summary).show()
        say(verdict(self.summary))
        say(f"Report: {self.report}")
        say(f"Curves: {command_line('tensorboard', '--logdir', self.path)}")


def run(
    folder: RunFolder,
    *,
    address: str | None = None,
    cores: int | None = None,
    actors: int | None = None,
    progress: bool = False,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
    report: bool = True,
) -> CooperationResult:
    """Runs, or goes on with, the folder's config.json. The caller holds the folder as its writer.

    With `actors=0` everything happens in this process. No argument affects the results.
    """
    began = time.perf_counter()
    config = saved_config(folder)
    if folder.finished:
        return CooperationResult(folder.path, saved_summary(folder))
    require_runnable(config)
    from sonder.cooperation.results import summarise, write_arrays, write_events
    from sonder_cluster.tabular.simulation import Simulation

    with (
        _team(config.scenario, address, cores, actors, folder.path / RAY_LOG) as team,
        progress_bar(config.name, PROGRESS_UNITS, progress) as show,
        keeping_checkpoints(folder.path / CHECKPOINTS) as checkpoints,
    ):
        simulation = Simulation(config.scenario, config.seed_range, team)
        checkpoints.restore(simulation.restore)
        started = time.perf_counter()
        while not simulation.finished:
            simulation.advance()
            checkpoints.offer(simulation.save)
            done = int(PROGRESS_UNITS * simulation.fraction_done)
            show(done)
            on_progress(done, PROGRESS_UNITS)
        learned = time.perf_counter()
    summary = summarise(config, simulation.tally)
    arrays = write_arrays(folder.path, config, simulation.tally)
    write_events(folder.path, config, arrays, summary)
    if report:
        from sonder.reports.cooperation.page import render_report

        write_atomically(folder.path / REPORT, render_report(config, arrays, summary))
    folder.write_summary(summary)
    shutil.rmtree(folder.path / CHECKPOINTS, ignore_errors=True)
    seconds = {
        "start-up": started - began,
        "learning": learned - started,
        "report": time.perf_counter() - learned,
    }
    return CooperationResult(folder.path, summary, seconds)


@contextmanager
def _team(
    scenario: Scenario, address: str | None, cores: int | None, actors: int | None, log_file: Path
) -> Iterator["Team"]:
    if actors == 0:
        from sonder_cluster.tabular.team import Team

        yield Team(scenario)
        return
    from sonder_cluster.startup import ray_session
    from sonder_cluster.tabular.actors import actor_team

    with (
        ray_session(address, cores=cores, log_file=log_file),
        actor_team(scenario, actors) as team,
    ):
        yield team
