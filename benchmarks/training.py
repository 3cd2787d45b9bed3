"""Training speed through `sonder train`, on one core, beside stock RLlib in the same run.

    python benchmarks/training.py
    python benchmarks/training.py pettingzoo    # needs `pip install lbforaging`

These are wall-clock times, so use an idle machine.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np

import sonder
from sonder_cluster.tensorboard import read_scalars

GAME = "assistive-1"
ROOT = Path(__file__).parents[1]


def train(*words):
    """Rounds per second, the seconds at each point of the curves, and the curves.

    The first point, which holds the start-up, is left out. Logging and checkpoints are counted.
    """
    with tempfile.TemporaryDirectory() as folder:
        command = ["-m", "sonder", "train", *map(str, words), "--out", folder]
        subprocess.run([sys.executable, *command], check=True, capture_output=True)
        rounds, speeds = np.transpose(
            read_scalars(Path(folder, "tensorboard"))["speed/rounds_per_second"]
        )
        curves = sonder.results(folder)
    seeds = curves.seed.nunique()
    seconds = np.cumsum(np.diff(rounds) * seeds / speeds[1:])
    return (
        (rounds[-1] - rounds[0]) * seeds / seconds[-1],
        dict(zip(rounds[1:], seconds, strict=True)),
        curves,
    )


def seconds_to_win(clock, curves, rate=0.95):
    wins = curves.query("metric == 'episodes/win'").set_index("rounds").value.rolling(3).mean()
    return clock[wins[wins >= rate].index[0]]


def start_up(*words):
    def once():
        start = time.perf_counter()
        subprocess.run([sys.executable, "-m", "sonder", *words], capture_output=True)
        return time.perf_counter() - start

    return median(once() for _ in range(5))


def games():
    from stock_dqn import stock_rounds_per_second

    selfish, clock, curves = train(GAME, "--method", "selfish", "--cores", 1)
    print(f"selfish: {selfish:,.0f} rounds per second")
    print(f"  it wins 0.95 of its training episodes after {seconds_to_win(clock, curves):.1f} s")
    speed = stock_rounds_per_second()
    print(f"stock RLlib DQN: {speed:,.0f}; selfish is {selfish / speed:.1f} times as fast")
    analogy, clock, _ = train(GAME, "--method", "analogy", "--cores", 1)
    print(f"analogy: {analogy:,.0f}; {selfish / analogy:.2f} times selfish's time for a round")
    print(f"  its {max(clock):,.0f} rounds take {max(clock.values()):.1f} s")
    plain = train(
        GAME, "--method", "analogy", "--cores", 1, "--device", "cpu-torch", "--rounds", 200_000
    )[0]
    print(f"analogy with its DQNs in plain torch: {plain:,.0f}; {analogy / plain:.2f} times slower")
    for words in (["--help"], ["list"], ["train", "nowhere"]):
        print(f"sonder {' '.join(words)}: {start_up(*words):.2f} s")


def pettingzoo(rounds=102_400):
    """Training, beside stepping the environment alone plus the updates alone."""
    sys.path.insert(0, str(ROOT / "examples"))
    import foraging

    from sonder.training.resolver import resolve
    from sonder_policies.agent import Agent
    from sonder_policies.collection.exploration import TrainingCollector
    from sonder_policies.emote.model import build_model
    from sonder_policies.threads import use_threads

    use_threads(1)
    seats = {"learner": "player_0", "others": {"player_1": foraging.nearest_food}}
    config = resolve(foraging.environment, seats | {"method": "analogy", "rounds": rounds})
    model = build_model(config.problem, config.settings)
    agent, collector = Agent(model), TrainingCollector(config.problem, model.learner)
    envs, random = [foraging.environment() for _ in range(64)], np.random.default_rng(0)
    seen = [env.reset(seed=seed)[0] for seed, env in enumerate(envs)]
    seconds = np.zeros(3)
    while not agent.clock.finished:
        marks = [time.perf_counter()]
        for actions in random.integers(6, size=(16, 64)).tolist():
            for index, env in enumerate(envs):
                its = foraging.nearest_food(seen[index]["player_1"])
                seen[index] = env.step({"player_0": actions[index], "player_1": its})[0]
                if not env.agents:
                    seen[index] = env.reset(seed=agent.clock.rounds + index)[0]
        marks.append(time.perf_counter())
        rollout = collector.collect(agent.clock.rounds)
        marks.append(time.perf_counter())
        agent.update(rollout)
        if agent.clock.rounds > 1024:
            seconds += np.diff([*marks, time.perf_counter()])
    alone, collecting, updating = seconds
    ratio = (collecting + updating) / (alone + updating)
    print(f"stepping alone {alone:.1f} s, collecting {collecting:.1f} s, updates {updating:.1f} s")
    print(f"training takes {ratio:.2f} times the stepping and the updates alone")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["games", "pettingzoo"], default="games")
    {"games": games, "pettingzoo": pettingzoo}[parser.parse_args().part]()
