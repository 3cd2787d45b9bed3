"""`selfish` beside Stable-Baselines3's PPO and DQN in public environments, on one core.

    python benchmarks/public_peers.py [NAME ...]

Each is judged after a quarter, a half and all of the steps, in the same episodes. The bar is the
lower end of the interval of Stable-Baselines3's best return. Times are CPU seconds of building the
environments and training, without imports, compiling or judging.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from PIL import Image
from public_environments import CASES, Case, figure, return_of
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.vec_env import DummyVecEnv

import sonder
from sonder.training.resolver import resolve
from sonder_envs.adapters.config import build_env
from sonder_envs.plugins import name_of
from sonder_policies.threads import use_threads
from sonder_policies.training import train

STEPS = {
    "simple_speaker_listener": 12_288,
    "foraging": 32_768,
    "pursuit_alone": 8_192,
    "pistonball": 2_048,
}
# In place of the case's. A step of foraging is cheaper than replaying it 32 times.
SETTINGS = {
    "foraging": {"worlds": 16, "replays": 8.0, "target_every": 512},
    "pistonball": {"worlds": 8, "target_every": 256},
}
SHARES, WORLDS, SIDE = (4, 2, 1), 8, 84
# Their defaults suit a million steps. Both get Sonder's discount.
PEERS = {
    "PPO": partial(PPO, n_steps=64, gamma=0.9),
    "DQN": partial(
        DQN,
        learning_rate=1e-3,
        buffer_size=max(STEPS.values()),
        train_freq=1,
        gradient_steps=2,
        target_update_interval=256,
        gamma=0.9,
    ),
}


class Point(NamedTuple):
    learner: str
    steps: int
    seconds: float
    result: dict[str, Any]


def reduced(seen: np.ndarray) -> np.ndarray:
    """Its network is made for pictures of 84x84, and would be far slower on a whole one."""
    if seen.dtype != np.uint8:
        return seen
    return np.asarray(Image.fromarray(seen).resize((SIDE, SIDE), Image.Resampling.BOX))


class Seat(gymnasium.Env):
    """The learner's, in a parallel environment."""

    def __init__(self, case: Case) -> None:
        self.case, self.env = case, build_env(case.function, case.arguments)
        self.action_space = self.env.action_space(case.learner)
        self.observation_space = self.env.observation_space(case.learner)
        if self.observation_space.dtype == np.uint8:
            self.observation_space = gymnasium.spaces.Box(0, 255, (SIDE, SIDE, 3), np.uint8)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self.seen, _ = self.env.reset(seed=int(self.np_random.integers(2**31)))
        return reduced(self.seen[self.case.learner]), {}

    def step(self, action: int) -> tuple[Any, ...]:
        own = self.case.learner
        actions = {name: self._move(name) for name in self.env.agents if name != own}
        self.seen, paid, terminated, truncated, _ = self.env.step(actions | {own: action})
        return reduced(self.seen[own]), paid[own], terminated[own], truncated[own], {}

    def _move(self, name: str) -> int:
        if policy := self.case.others.get(name):
            return policy(self.seen[name])
        return int(self.np_random.integers(self.env.action_space(name).n))


def theirs(name: str, case: Case, steps: int, seed: int, judge: Callable) -> Iterator[Point]:
    began = time.process_time()
    worlds = DummyVecEnv([partial(Seat, case)] * WORLDS)
    network = "CnnPolicy" if worlds.observation_space.dtype == np.uint8 else "MlpPolicy"
    model = PEERS[name](network, worlds, seed=seed, device="cpu")

    @sonder.batched
    def policy(seen: np.ndarray) -> np.ndarray:
        return model.predict(np.stack(list(map(reduced, seen))), deterministic=True)[0]

    for share in SHARES:
        model.learn(steps // share - model.num_timesteps, reset_num_timesteps=False)
        seconds = time.process_time() - began
        yield Point(name, model.num_timesteps, seconds, judge(name_of(policy)))
        began = time.process_time() - seconds


def race(case: Case, steps: int, seed: int) -> Iterator[Point]:
    build_env(case.function, case.arguments).close()  # It imports the environment.
    began = time.process_time()
    given = {"method": "selfish", "learner": case.learner, "seed": seed}
    config = resolve(case.function, case.options | case.settings | given)
    problem, probing = config.problem, time.process_time() - began

    def trained(rounds: int) -> Any:
        return train(problem, config.settings.model_copy(update={"rounds": rounds})).learner

    judge = partial(return_of, trained(256), problem, case)  # It compiles the kernels.
    yield Point("random", 0, 0, judge("random"))
    for name in PEERS:
        yield from theirs(name, case, steps, seed, judge)
    for share in SHARES:
        began, learner = time.process_time(), trained(steps // share)
        seconds = probing + time.process_time() - began
        yield Point("selfish", steps // share, seconds, return_of(learner, problem, case))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(STEPS))
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    use_threads(1)
    for name in options.names or STEPS:
        print(name)
        case, points = CASES[name], []
        case = case._replace(settings=SETTINGS.get(name, case.settings))
        for each in race(case, STEPS[name], options.seed):
            line = f"{each.learner:8}{each.steps:7,} steps{each.seconds:7.1f} s"
            print(f"  {line}  {figure(each.result)}", flush=True)
            points.append(each)
        bar = max((p.result for p in points if p.learner in PEERS), key=lambda r: r["mean"])["low"]
        for side in (PEERS, ["selfish"]):
            times = [p.seconds for p in points if p.learner in side and p.result["mean"] >= bar]
            reached = f"after {min(times):.1f} s" if times else "not reached"
            print(f"  {' or '.join(side)}: {bar:.2f} {reached}")


if __name__ == "__main__":
    main()
