"""Stable-Baselines3 DQN on an environment that costs nothing: rounds per second on one core.

It has our inputs, a 128x128 network, 64 worlds, and one batch of 256 for each 64 rounds.
Needs `pip install stable-baselines3`.
"""

import time

import gymnasium
import numpy as np
import torch
from stable_baselines3 import DQN
from stable_baselines3.common.vec_env import VecEnv

from sonder_envs.games.description import describe
from sonder_envs.games.game import load_game

WORLDS = 64


class FreeWorlds(VecEnv):
    """Gives the same one-hot observations at every step."""

    def __init__(self, sizes):
        space = gymnasium.spaces.Box(0, 1, (sum(sizes),), np.float32)
        super().__init__(WORLDS, space, gymnasium.spaces.Discrete(5))
        random = np.random.default_rng(0)
        entries = [np.eye(size)[random.integers(size, size=WORLDS)] for size in sizes]
        self.observations = np.hstack(entries).astype(np.float32)
        rewards = random.normal(size=WORLDS).astype(np.float32)
        self.result = self.observations, rewards, np.zeros(WORLDS, bool), [{}] * WORLDS

    def reset(self):
        return self.observations

    def step_wait(self):
        return self.result

    def get_attr(self, attr_name, indices=None):
        return [None] * WORLDS

    def _nothing(self, *arguments, **keywords):
        pass

    step_async = close = set_attr = env_method = env_is_wrapped = _nothing


def rounds_per_second(game, rounds, train_every):
    torch.set_num_threads(1)
    # Adam's idle moments decay into subnormal numbers, which are slow.
    torch.set_flush_denormal(True)
    model = DQN(
        "MlpPolicy",
        FreeWorlds(describe(load_game(game)).observation.sizes),
        buffer_size=65_536,
        learning_starts=0,
        batch_size=256,
        train_freq=train_every,
        gradient_steps=train_every,
        replay_buffer_kwargs={"handle_timeout_termination": False},
        policy_kwargs={"net_arch": [128, 128], "optimizer_kwargs": {"fused": True}},
        device="cpu",
    )
    model.learn(4096)
    start = time.perf_counter()
    model.learn(rounds, reset_num_timesteps=False)
    return rounds / (time.perf_counter() - start)


def best_rounds_per_second(game="assistive-1", rounds=128_000):
    return max(rounds_per_second(game, rounds, train_every) for train_every in (1, 16))


if __name__ == "__main__":
    print(f"{best_rounds_per_second():,.0f} rounds per second")
