"""A cooperative run's work: simulating from its newest checkpoint, and storing the results."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any

from sonder.cooperation.config import CooperationConfig, require_runnable
from sonder.cooperation.results import store_gym_outcome, store_tally
from sonder.runs.config import RunOptions
from sonder.runs.folder import RunFolder
from sonder_cluster.checkpoints import keeping_checkpoints
from sonder_cluster.files import CHECKPOINTS
from sonder_cluster.tabular.gym_runs import Outcome, run_seed
from sonder_cluster.tabular.scenario import GymScenario, Scenario
from sonder_cluster.tabular.simulation import Simulation
from sonder_cluster.tabular.team import Team

PROGRESS_UNITS = 1000


def simulate_in(
    folder: RunFolder, options: RunOptions, lap: Callable[[str], None] = lambda stage: None
) -> dict[str, Any]:
    """Returns the summary to write. `lap` is told as each stage ends."""
    config = CooperationConfig.read(folder)
    require_runnable(config)
    if isinstance(config.scenario, GymScenario):
        return _simulate_gym(config, config.scenario, folder, options, lap)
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
    return store_tally(folder.path, config, simulation.tally)


def _simulate_gym(
    config: CooperationConfig,
    scenario: GymScenario,
    folder: RunFolder,
    options: RunOptions,
    lap: Callable[[str], None],
) -> dict[str, Any]:
    total = Outcome.empty(scenario)
    with ExitStack() as stack:
        if options.actors != 0:
            stack.enter_context(options.ray(folder))
        advance = stack.enter_context(options.tracking(config.name, config.seeds))
        checkpoints = stack.enter_context(keeping_checkpoints(folder.path / CHECKPOINTS))
        checkpoints.restore(lambda state: total.restore(state, scenario))
        seeds = config.seed_range[len(total.scores) :]
        outcomes = (run_seed(scenario, seed) for seed in seeds)
        if options.actors != 0:
            from sonder_cluster.tabular.actors import in_tasks

            outcomes = stack.enter_context(closing(in_tasks(scenario, seeds, options.actors)))
        lap("start-up")
        for outcome in outcomes:
            total.add(outcome)
            checkpoints.offer(lambda: vars(total))
            advance(len(total.scores))
        lap("learning")
    return store_gym_outcome(folder.path, config, total)


@contextmanager
def _team(scenario: Scenario, folder: RunFolder, options: RunOptions) -> Iterator[Team]:
    if options.actors == 0:
        yield Team(scenario)
        return
    from sonder_cluster.tabular.actors import actor_team

    with options.ray(folder), actor_team(scenario, options.actors) as team:
        yield team
