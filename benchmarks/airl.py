"""`imitation`'s AIRL on the moves that `sonder reproduce inference` judged, beside its answers.

    PYTHON benchmarks/airl.py STUDY [--agents 2] [--rounds 100000]

PYTHON has `imitation` 1.0.1 and PettingZoo, and needs no Sonder. It takes the first `--agents` of
each make in each world. AIRL's reward is linear in the same events, with a network for shaping.
Its generator is PPO, which plays `--rounds` rounds for each agent.
"""

import argparse
import json
import runpy
import tempfile
import time
from pathlib import Path

import gymnasium
import numpy as np
import torch
from imitation.algorithms.adversarial.airl import AIRL
from imitation.data.types import Transitions
from imitation.rewards.reward_nets import BasicPotentialMLP, RewardNet, ShapedRewardNet
from imitation.util.logger import configure
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv

FIELD = runpy.run_path(
    Path(__file__).parents[1] / "platform/sonder/experiments/inference_study/field.py"
)
KINDS, STEPS = len(FIELD["SYMBOLS"]), FIELD["STEPS"]
AHEAD = [12 + 5 * down + across for down, across in STEPS]
AROUND = [6, 7, 8, 11, 13, 16, 17, 18]
DISCOUNT, WORLDS, ROLLOUT = 0.8, 32, 64


def one_hot(views):
    return np.eye(KINDS, dtype=np.float32)[views].reshape(-1, 25 * KINDS)


class Seat(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 1, (25 * KINDS,))
    action_space = gymnasium.spaces.Discrete(len(STEPS))

    def __init__(self, world):
        self.field = FIELD["Field"](world)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return one_hot(self.field.reset(int(self.np_random.integers(2**31)))[0]["it"])[0], {}

    def step(self, action):
        moves = {"it": action, "other": self.field.random.randrange(len(STEPS))}
        views, _, _, over, _ = self.field.step(moves)
        return one_hot(views["it"])[0], 0.0, False, over["it"], {}


class EventReward(RewardNet):
    def __init__(self):
        super().__init__(Seat.observation_space, Seat.action_space)
        self.weights = torch.nn.Parameter(torch.zeros(5))
        self.step = torch.nn.Parameter(torch.zeros(()))

    def forward(self, state, action, next_state, done):
        before, after = state.view(-1, 25, KINDS), next_state.view(-1, 25, KINDS)
        entered = (before[:, AHEAD, FIELD["APPLE"] :] * action[..., None]).sum(1)
        company = after[:, AROUND, FIELD["AGENT"]].sum(1, keepdim=True) * FIELD["NEAR"]
        return torch.cat([entered, company], 1) @ self.weights + self.step


def fit(world, moves, rounds, rate, folder):
    count = len(moves["action"])
    shown = Transitions(
        obs=one_hot(moves["observation"]),
        acts=moves["action"].astype(np.int64),
        infos=np.array([{}] * count),
        next_obs=one_hot(moves["next_observation"]),
        dones=np.zeros(count, bool),
    )
    worlds = DummyVecEnv([lambda: Seat(world)] * WORLDS)
    ppo = {"n_steps": ROLLOUT, "batch_size": 256, "n_epochs": 4, "learning_rate": 2e-3}
    generator = PPO("MlpPolicy", worlds, gamma=DISCOUNT, ent_coef=0.05, seed=0, **ppo)
    base, potential = EventReward(), BasicPotentialMLP(Seat.observation_space, [32])
    AIRL(
        demonstrations=shown,
        demo_batch_size=256,
        venv=worlds,
        gen_algo=generator,
        reward_net=ShapedRewardNet(base, potential, DISCOUNT),
        n_disc_updates_per_round=4,
        disc_opt_cls=lambda _: torch.optim.Adam(
            [{"params": base.parameters(), "lr": rate}, {"params": potential.parameters()}]
        ),
        log_dir=folder,
        custom_logger=configure(folder, []),
        allow_variable_horizon=True,
    ).train(rounds)
    return base.weights.detach().numpy()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", type=Path)
    parser.add_argument("--agents", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=100_000)
    parser.add_argument("--rate", type=float, default=0.03, help="of the rewards")
    options, methods, found = parser.parse_args(), ("AIRL", "measured", "event rates"), []
    torch.set_num_threads(1)
    for index in range(options.agents):
        for file in sorted(options.study.glob(f"worlds/*/*-{index}.json")):
            agent, began = json.loads(file.read_text()), time.process_time()
            with (
                tempfile.TemporaryDirectory() as folder,
                np.load(file.with_suffix(".npz")) as moves,
            ):
                weights = fit(agent["world"], moves, options.rounds, options.rate, folder)
            answers = agent["answers"]["1000"] | {"AIRL": weights}
            vectors = np.array([answers[method] for method in methods])
            found.append(vectors @ agent["taste"] / np.linalg.norm(vectors, axis=1).clip(1e-12))
            seconds = time.process_time() - began
            print(file.parent.name, file.stem, found[-1].round(3), f"{seconds:.0f} s", flush=True)
    print(f"| Method | Cosine for {len(found)} agents: median, mean |\n| --- | --- |")
    for method, cosines in zip(methods, np.transpose(found), strict=True):
        print(f"| {method} | {np.median(cosines):.2f}, {cosines.mean():.2f} |")


if __name__ == "__main__":
    main()
