"""The games' speed beside other grid worlds, on one core, per second of CPU time.

The batched peers need an environment of their own:

    python -m venv PEERS && PEERS/bin/pip install xminigrid jaxmarl cogrid
    python benchmarks/environments.py --peers PEERS/bin/python
"""

import argparse
import itertools
import json
import os
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

import gymnasium
import minigrid
import numpy as np

import sonder_envs
from sonder_envs.games.game import builtin_games, load_game
from sonder_envs.games.worlds import GameWorlds

WORLDS, ROUNDS, STEPS = 1024, 32, 1000
MINIGRIDS = ("MiniGrid-Empty-8x8-v0", "MiniGrid-DoorKey-8x8-v0")


def per_second(work: Callable[[], int], seconds: float) -> float:
    """`work` returns how many steps it took. Its first call, which may compile, does not count."""
    work()
    steps, start = 0, time.process_time()
    while (elapsed := time.process_time() - start) < seconds:
        steps += work()
    return steps / elapsed


def batched(name: str) -> Callable[[], int]:
    """As in training: scripts, restarts, and observations and masks written to a rollout."""
    worlds = GameWorlds(load_game(name), np.arange(WORLDS))
    rollout, random = worlds.new_rollout(ROUNDS), np.random.default_rng(0)
    seats = len(worlds.task.agents)

    def work() -> int:
        for row, actions in enumerate(random.integers(5, size=(ROUNDS, WORLDS), dtype=np.int8)):
            for turn in worlds.round(rollout, row):
                script = worlds.scripts.get(turn.seat)
                turn.take(script.act(turn) if script else actions)
        # A round that ends an episode may end after its first move, so it counts as one.
        return WORLDS * ROUNDS * seats - int(rollout.steps.terminated.sum()) * (seats - 1)

    return work


def random_actions(choices: int) -> itertools.cycle:
    return itertools.cycle(np.random.default_rng(0).integers(choices, size=9973).tolist())


def turn_based(name: str) -> Callable[[], int]:
    env, actions = sonder_envs.env(name), random_actions(5)
    env.reset(seed=0)

    def work() -> int:
        for _ in range(STEPS):
            if any(env.last()[2:4]):
                env.reset()
            agent = env.agent_selection
            env.step(next(actions) if agent == env.learner else env.scripted_action(agent))
        return STEPS

    return work


def parallel(name: str) -> Callable[[], int]:
    env, actions = sonder_envs.parallel_env(name), random_actions(5)
    env.reset(seed=0)

    def work() -> int:
        for _ in range(STEPS):
            env.step({"learner": next(actions), "other": env.scripted_action("other")})
            if not env.agents:
                env.reset()
        return STEPS

    return work


def one_minigrid(name: str) -> Callable[[], int]:
    env = gymnasium.make(name).unwrapped
    actions = random_actions(env.action_space.n)
    env.reset(seed=0)

    def work() -> int:
        for _ in range(STEPS):
            if any(env.step(next(actions))[2:4]):
                env.reset()
        return STEPS

    return work


def jax_peers(python: str, seconds: float) -> dict[str, float]:
    command = [python, str(Path(__file__).with_name("jax_peers.py")), str(seconds)]
    lines = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    found = [json.loads(line) for line in lines.splitlines() if line.startswith("{")]
    return {name: speed for entry in found for name, speed in entry.items()}


def show(title: str, ours: dict[str, float], peers: dict[str, float]) -> None:
    print(title)
    for name, speed in (ours | peers).items():
        is_compared = peers and name in ours
        ratio = f"{speed / max(peers.values()):6.1f}x the fastest peer" if is_compared else ""
        print(f"  {name:32}{speed:12,.0f}{ratio}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--peers", metavar="PYTHON", help="a Python that has the batched peers")
    parser.add_argument("--seconds", type=float, default=1, help="for each figure")
    options = parser.parse_args()
    seconds = options.seconds
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    gymnasium.register_envs(minigrid)
    loops = {"turn-based (a move)": turn_based, "parallel (a round)": parallel}
    show(
        "One environment, steps per second",
        {name: per_second(loop("assistive-1"), seconds) for name, loop in loops.items()},
        {name: per_second(one_minigrid(name), seconds) for name in MINIGRIDS},
    )
    show(
        "Batched, agent steps per second",
        {
            name: per_second(batched(name), seconds)
            for name in builtin_games()
            if not load_game(name).has_team
        },
        jax_peers(options.peers, seconds) if options.peers else {},
    )


if __name__ == "__main__":
    main()
