"""DQN and PPO on one core beside their peers, in rounds for a second of CPU time.

    pip install stable-baselines3 jax optax
    python benchmarks/learners.py grid       # acting and updating; only Sonder plays a game
    python benchmarks/learners.py vectors    # the updates alone

All have the same sizes, and take turns, so that other work on the machine slows them alike.
"""

import argparse
import os
import time

import numpy as np
import stable_baselines
import torch

from sonder.training.resolver import resolve
from sonder_envs.rollout import Steps
from sonder_envs.spec import Vector
from sonder_policies.agent import Agent
from sonder_policies.clock import Clock
from sonder_policies.collection.exploration import TrainingCollector
from sonder_policies.emote.model import build_model
from sonder_policies.layers import encoder_for
from sonder_policies.registry import build_learner
from sonder_policies.threads import use_threads

GAME, TURN = "assistive-1", 16_384


def race(title, settings, runners, turns):
    """Each runner takes a rollout. Prints the median turn's rate, and the turns' median ratio."""
    rounds = settings.worlds * settings.rollout
    rollouts, seconds = max(1, TURN // rounds), np.zeros((turns + 1, len(runners)))
    for turn, index in np.ndindex(seconds.shape):
        run, began = list(runners.values())[index], time.process_time()
        for _ in range(rollouts):
            run()
        seconds[turn, index] = time.process_time() - began
    print(title)
    # The first turn compiles.
    for name, own in zip(runners, seconds[1:].T, strict=True):
        rate, ratio = rollouts * rounds / np.median(own), np.median(own / seconds[1:, 0])
        print(f"  {name}: {rate:,.0f} rounds a second; {ratio:.2f} times Sonder's time", flush=True)


def configured(algorithm, **sizes):
    config = resolve(GAME, {"method": "selfish", "algorithm": algorithm, "device": "cpu", **sizes})
    return config.problem, config.settings


def in_a_grid(algorithm, turns, **sizes):
    problem, settings = configured(algorithm, **sizes)
    agent, task = Agent(build_model(problem, settings)), problem.task
    collector = TrainingCollector(problem, agent.learner)
    seen = torch.from_numpy(collector.collect(0).steps.observation)
    features = encoder_for(task.observation)(seen).numpy()
    runners = {
        "Sonder": lambda: agent.update(collector.collect(agent.clock.rounds)),
        "Stable-Baselines3": stable_baselines.build(features[-1], task.actions, settings)[0],
    }
    if algorithm == "ppo":
        import jax_ppo

        runners["JAX"] = jax_ppo.build(features, task.actions, settings)
    race(f"{algorithm} in {GAME}, {settings.worlds} worlds", settings, runners, turns)


def on_vectors(algorithm, turns, size):
    problem, settings = configured(algorithm)
    task = problem.task.model_copy(update={"observation": Vector(size=size)})
    learner, clock, random = (
        build_learner(task, settings),
        Clock(settings),
        np.random.default_rng(0),
    )
    shape = settings.rollout, settings.worlds
    seen, following = random.standard_normal((2, *shape, size), np.float32)
    legal, never = np.ones((*shape, task.actions), bool), np.zeros(shape, bool)
    steps = Steps(
        observation=seen,
        legal=legal,
        action=random.integers(task.actions, size=shape, dtype=np.int8),
        reward=random.standard_normal(shape, np.float32),
        next_observation=following,
        next_legal=legal,
        terminated=never,
        ended=never,
        outcome=np.zeros((*shape, 0)),
    )

    def update():
        clock.advance(steps.reward.size)
        learner.observe(steps, steps.reward, settings.discount)
        learner.update(clock)

    learner.start()
    theirs = stable_baselines.build(seen[0], task.actions, settings)[1]
    runners = {"Sonder": update, "Stable-Baselines3": theirs}
    race(f"{algorithm}'s updates on {size} numbers", settings, runners, turns)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", choices=["grid", "vectors"])
    parser.add_argument("--turns", type=int, default=15, choices=range(1, 21), metavar="1..20")
    options = parser.parse_args()
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    use_threads(1)
    if options.part == "grid":
        in_a_grid("dqn", options.turns)
        in_a_grid("ppo", options.turns)
        in_a_grid("ppo", options.turns, worlds=512, rollout=32)
    else:
        for algorithm in ("dqn", "ppo"):
            for size in (18, 180):
                on_vectors(algorithm, options.turns, size)


if __name__ == "__main__":
    main()
