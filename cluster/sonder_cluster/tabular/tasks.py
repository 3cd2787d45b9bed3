"""Many small runs at once: each is one Ray task, with its agents in that task's process."""

from collections.abc import Generator, Mapping

import ray
from ray.exceptions import RayError

from sonder_cluster.tabular.scenario import Scenario
from sonder_cluster.tabular.simulation import Simulation
from sonder_cluster.tabular.tally import Tally
from sonder_cluster.tabular.team import Team
from sonder_envs.errors import RunError


@ray.remote(num_cpus=1, scheduling_strategy="SPREAD")
def _simulate(scenario: Scenario, seeds: range) -> Tally:
    return Simulation(scenario, seeds, Team(scenario), with_baseline=False).run()


def simulate_each(
    scenarios: Mapping[str, Scenario], seeds: range
) -> Generator[tuple[str, Tally], None, None]:
    """Yields each scenario's name and tally as it finishes. Ray reruns a task whose worker dies."""
    running = {_simulate.remote(scenario, seeds): name for name, scenario in scenarios.items()}
    try:
        while running:
            (done,), _ = ray.wait(list(running))
            name = running.pop(done)
            try:
                tally = ray.get(done)
            except RayError as error:
                raise RunError(f"{name} failed: {error}") from error
            yield name, tally
    finally:
        for task in running:
            ray.cancel(task)
