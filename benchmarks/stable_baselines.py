"""Stable-Baselines3's DQN and PPO on an environment that costs nothing, for `learners.py`.

They have Sonder's inputs, network, worlds and minibatches, and the settings that we found fastest:
fused Adam, no subnormal numbers, and for PPO one network under both heads.
"""

import gymnasium
import numpy as np
import torch
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import VecEnv
from torch import nn

FUSED = {"optimizer_kwargs": {"fused": True}}


class FreeWorlds(VecEnv):
    """Gives the same features [worlds, size] at every step."""

    def __init__(self, features, actions):
        worlds, size = features.shape
        space = gymnasium.spaces.Box(-np.inf, np.inf, (size,), np.float32)
        rewards = np.random.default_rng(0).normal(size=worlds).astype(np.float32)
        self.result = features, rewards, np.zeros(worlds, bool), [{}] * worlds
        super().__init__(worlds, space, gymnasium.spaces.Discrete(actions))

    def reset(self):
        return self.result[0]

    def step_wait(self):
        return self.result

    def get_attr(self, attr_name, indices=None):
        return [None] * self.num_envs

    def _nothing(self, *arguments, **keywords):
        pass

    step_async = close = set_attr = env_method = env_is_wrapped = _nothing


class Body(BaseFeaturesExtractor):
    def __init__(self, space, hidden):
        super().__init__(space, hidden)
        first, second = nn.Linear(space.shape[0], hidden), nn.Linear(hidden, hidden)
        self.layers = nn.Sequential(first, nn.ReLU(), second, nn.ReLU())

    def forward(self, observations):
        return self.layers(observations)


def build(features, actions, settings):
    """Functions that take a whole rollout with its updates, and the updates alone."""
    # Adam's idle moments decay into subnormal numbers, which are slow.
    torch.set_flush_denormal(True)
    rounds, worlds = settings.worlds * settings.rollout, FreeWorlds(features, actions)
    if settings.algorithm == "ppo":
        body = {"features_extractor_kwargs": {"hidden": settings.hidden}, "net_arch": []}
        model = PPO(
            "MlpPolicy",
            worlds,
            n_steps=settings.rollout,
            batch_size=rounds // settings.minibatches,
            n_epochs=settings.epochs,
            policy_kwargs={"features_extractor_class": Body, **body, **FUSED},
            device="cpu",
        )
        arguments = ()
    else:
        arguments = int(rounds * settings.replays / settings.batch), settings.batch
        model = DQN(
            "MlpPolicy",
            worlds,
            buffer_size=65_536,
            learning_starts=0,
            batch_size=settings.batch,
            train_freq=settings.rollout,
            gradient_steps=arguments[0],
            replay_buffer_kwargs={"handle_timeout_termination": False},
            policy_kwargs={"net_arch": [settings.hidden] * 2, **FUSED},
            device="cpu",
        )
    model.learn(rounds)
    return lambda: model.learn(rounds, reset_num_timesteps=False), lambda: model.train(*arguments)
