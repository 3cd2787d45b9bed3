"""A population of `selfish` on a GPU, beside a JAX DQN of the same size. It needs no Ray.

python benchmarks/gpu.py --peers PEERS/bin/python   # a Python that has JAX
python benchmarks/gpu.py --device cpu --threads 1   # the host's share, without a GPU
"""

import argparse
import subprocess
import time
from pathlib import Path

import torch

from sonder_envs.games.game import load_game
from sonder_envs.resources import usable_cores
from sonder_policies.agent import Agent
from sonder_policies.collection.exploration import TrainingCollector
from sonder_policies.emote.model import build_model
from sonder_policies.problem import Problem
from sonder_policies.settings import TrainingSettings
from sonder_policies.threads import use_threads


class Timed:
    """Stands in for a function, and sums the seconds of its calls."""

    def __init__(self, function):
        self.function, self.seconds = function, 0.0

    def __call__(self, *arguments):
        start = time.perf_counter()
        result = self.function(*arguments)
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        self.seconds += time.perf_counter() - start
        return result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu", "cpu-torch"], default="cuda")
    parser.add_argument("--seeds", type=int, default=256)
    parser.add_argument("--rollouts", type=int, default=20)
    parser.add_argument("--threads", type=int, default=usable_cores())
    parser.add_argument("--peers", metavar="PYTHON")
    options = parser.parse_args()
    use_threads(options.threads)
    game = load_game("assistive-1")
    problem = Problem(name=game.name, text=game.text)
    settings = TrainingSettings(method="selfish", seeds=options.seeds, device=options.device)
    agent = Agent(build_model(problem, settings))
    learner, collector = agent.learner, TrainingCollector(problem, agent.learner)
    agent.update(collector.collect(0))
    actor = collector.actors[problem.task.learner]
    actor.scores = acting = Timed(actor.scores)
    learner.trainer.sgd_steps = updating = Timed(learner.trainer.sgd_steps)
    learner.target.load_state_dict = refreshing = Timed(learner.target.load_state_dict)
    learner.trainer.replay.add = storing = Timed(learner.trainer.replay.add)
    whole = Timed(lambda: agent.update(collector.collect(agent.clock.rounds)))
    for _ in range(options.rollouts):
        whole()
    rounds = options.rollouts * settings.rollout * settings.worlds * settings.seeds
    networks = acting.seconds + updating.seconds + refreshing.seconds
    host = whole.seconds - networks - storing.seconds
    print(f"training, game included: {rounds / whole.seconds:,.0f} rounds per second")
    print(f"acting and updating alone: {rounds / networks:,.0f}")
    print(f"games, choices, transitions and draws alone: {rounds / host:,.0f}", flush=True)
    if options.peers:
        words = [options.seeds, options.rollouts, *problem.task.observation.sizes]
        command = [options.peers, Path(__file__).with_name("jax_dqn.py"), *map(str, words)]
        peer = float(subprocess.check_output(command))
        print(f"JAX, acting and updating: {peer:,.0f}; ours is {rounds / networks / peer:.2f}x")


if __name__ == "__main__":
    main()
