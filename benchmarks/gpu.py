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
from sonder_policies.collecting import Collector
from sonder_policies.device.choosing import choose_device
from sonder_policies.model import build_model
from sonder_policies.problem import Problem
from sonder_policies.settings import TrainingSettings
from sonder_policies.threads import use_threads
from sonder_policies.updating import Updater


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
    model, collector = build_model(problem, settings), Collector(problem, settings)
    updater = Updater(model, choose_device(problem.task, settings))
    network, trainer = model.learner.online, updater.trainers["learner"]
    updater.update(collector.collect(network, 0))
    acting = Timed(network.on_arrays())
    network.on_arrays = lambda: acting
    trainer.learn = updating = Timed(trainer.learn)
    trainer.dqn.refresh_target = refreshing = Timed(trainer.dqn.refresh_target)
    trainer.replay.add = storing = Timed(trainer.replay.add)
    whole = Timed(lambda: updater.update(collector.collect(network, updater.rounds_done)))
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
