"""A cooperative run's work: simulating from its newest checkpoint, and storing the results."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from sonder.cooperation.config import CooperationConfig, require_runnable
from sonder.cooperation.results import summarize, write_arrays, write_events
from sonder.runs.config import RunOptions
from sonder.runs.folder import RunFolder
from sonder_cluster.checkpoints import keeping_checkpoints
from sonder_cluster.files import CHECKPOINTS
from sonder_cluster.tabular.scenario import Scenario
from sonder_cluster.tabular.simulation import Simulation
from sonder_cluster.tabular.team import Team

PROGRESS_UNITS = 1000


def simulate_in(
    folder: RunFolder, options: RunOptions, lap: Callable[[str], None] = lambda stage: None
) -> dict[str, Any]:
    """Returns the summary to write. `lap` is told as each stage ends."""
    config = CooperationConfig.read(folder)
    require_runnable(config)
    with (
        _team(config.scenario, folder, options) as team,
        options.tracking(config.name, PROGRESS_UNITS) as advance,
        keeping_checkpoints(folder.path / CHECKPOINTS) as checkpoints,
    ):
        simulation = Simulation(config.scenario, config.seed_range, team)
        checkpoints.restore(simulation.restore)
        lap("start-up")
        while not simulation.finished:
            simulation.advance()
            checkpoints.offer(simulation.save)
            advance(int(PROGRESS_UNITS * simulation.fraction_done))
        lap("learning")
    summary = summarize(config, simulation.tally)
    arrays = write_arrays(folder.path, config, simulation.tally)
    write_events(folder.path, config, arrays, summary)
    return summary


@contextmanager
def _team(scenario: Scenario, folder: RunFolder, options: RunOptions) -> Iterator[Team]:
    if options.actors == 0:
        yield Team(scenario)
        return
    from sonder_cluster.tabular.actors import actor_team

    with options.ray(folder), actor_team(scenario, options.actors) as team:
        yield team
