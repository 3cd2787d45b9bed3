"""Updates a second of cooperative Q-learning, beside a plain NumPy loop.

python benchmarks/cooperation.py
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np
import psutil

import sonder
from sonder.cooperation.config import resolve_config
from sonder.terminal import say, show_table
from sonder_cluster.startup import ray_session
from sonder_cluster.tabular.actors import actor_team
from sonder_cluster.tabular.scenario import Scenario
from sonder_cluster.tabular.simulation import Simulation
from sonder_cluster.tabular.team import Team

RULES = ("learn-from-experts", "pooled")


def numpy_loop(runs: int) -> int:
    """Textbook Q-learning on `equal`, with the maze as a lookup table. Returns its updates."""
    scenario = resolve_config("equal").scenario
    rules, learning, maze = scenario.maze, scenario.learning, scenario.maze.layout()
    neighbours = maze.neighbours.tolist()
    start, goal = int(maze.state_at[maze.starts[0]]), int(maze.state_at[maze.goals[0]])
    random = np.random.default_rng(0)
    updates = 0
    for _ in range(runs):
        table = np.zeros((maze.states, 4))
        for _ in range(scenario.trials.training):
            state = start
            for _ in range(rules.max_steps):
                best = np.flatnonzero(table[state] == table[state].max())
                action = best[0] if len(best) == 1 else best[random.integers(len(best))]
                luck, direction = random.random(), action
                if luck < rules.slip:
                    direction = (action + (1 if luck < rules.slip / 2 else 3)) % 4
                arrival = neighbours[state][direction]
                reward = rules.bump_reward if arrival == state else rules.step_reward
                target = reward + learning.discount * table[arrival].max()
                if arrival == goal:
                    target = rules.goal_reward
                table[state, action] += learning.rate * (target - table[state, action])
                updates += 1
                state = arrival
                if state == goal:
                    break
    return updates


def cooperative(scenario: Scenario, team: Team, seeds: int) -> int:
    """A whole run: training, both tests, the share and the optimum. Returns its updates."""
    return Simulation(scenario, range(seeds), team).run().moves


def cpu_seconds() -> float:
    """Of this process and all of Ray's."""
    total = time.process_time()
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            total += sum(child.cpu_times()[:2])
    return total


def rates(work: Callable[[], int]) -> tuple[float, float]:
    """Updates for each second of the clock, and of processor time."""
    cpu, began = cpu_seconds(), time.perf_counter()
    updates = work()
    return updates / (time.perf_counter() - began), updates / (cpu_seconds() - cpu)


def speed(seeds: int, repeats: int) -> None:
    rows = []
    with ray_session(), tempfile.TemporaryDirectory() as folder:
        for rule in RULES:
            scenario = resolve_config("equal", {"sharing.rule": rule}).scenario
            with actor_team(scenario) as actors:
                works = {"NumPy loop": partial(numpy_loop, 15)}
                for name, team in (("actors", actors), ("one process", Team(scenario))):
                    cooperative(scenario, team, 1)  # Start-up: processes and kernels load.
                    works[f"{rule}, {name}"] = partial(cooperative, scenario, team, seeds)
                # Taking turns, and the best of each, keeps other load from favouring one side.
                best = np.max([[rates(w) for w in works.values()] for _ in range(repeats)], axis=0)
            for name, own in zip(works, best, strict=True):
                ratios = [f"{ratio:.0f}x" for ratio in own / best[0]]
                rows.append([name, f"{own[0]:,.0f}", *ratios])
        whole = sonder.cooperate("equal", sharing=RULES[0], seeds=seeds, out=folder)
    show_table(["", "Updates/s", "Ratio", "By CPU time"], rows, f"`equal`, {seeds} seeds")
    parts = ", ".join(f"{name} {seconds:.1f} s" for name, seconds in whole.seconds.items())
    say(f"One whole run on a running Ray, {whole.summary['updates']:,} updates: {parts}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=2000)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    speed(arguments.seeds, arguments.repeats)
