"""Stock RLlib PPO opens the door more often when it is paid what a Sonder run inferred.

    sonder train assistive-1 --out runs/door
    python examples/rllib_considerate.py runs/door

The two lines marked "added" are all that a script of one's own needs.
"""

import sys
from pathlib import Path

import gymnasium
import numpy as np
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig

import sonder
import sonder_envs
from sonder_cluster.startup import start_ray


class LearnerSeat(gymnasium.Env):
    """The learner's seat of assistive-1, with the other agent on its script."""

    def __init__(self, config):
        self.env = sonder_envs.parallel_env("assistive-1")
        if config["run"]:  # added
            self.env = sonder.considerate(self.env, config["run"])  # added
        sizes = self.env.observation_space("learner")["observation"].nvec.astype(int)
        self.starts, self.outcomes = np.cumsum(sizes) - sizes, []
        self.observation_space = gymnasium.spaces.Box(0, 1, (sizes.sum(),))
        self.action_space = self.env.action_space("learner")

    def reset(self, *, seed=None, options=None):
        self.opened = False
        return self.one_hot(self.env.reset(seed=seed)[0]), {}

    def step(self, action):
        actions = {"learner": action, "other": self.env.scripted_action("other")}
        observations, rewards, terminations, truncations, infos = self.env.step(actions)
        self.opened |= "button" in infos["learner"]["events"]
        if not self.env.agents:
            self.outcomes.append((self.opened, terminations["learner"]))
        ends = terminations["learner"], truncations["learner"]
        return self.one_hot(observations), rewards["learner"] / 10, *ends, {}

    def one_hot(self, observations):
        features = np.zeros(self.observation_space.shape, np.float32)
        features[self.starts + observations["learner"]["observation"]] = 1
        return features


def rates(run, iterations, seed=0):
    """The door and win rates of the last few training episodes in each of the 16 environments."""
    algorithm = (
        PPOConfig()
        .environment(LearnerSeat, env_config={"run": run})
        .env_runners(num_env_runners=0, num_envs_per_env_runner=16)
        .rl_module(model_config=DefaultModelConfig(fcnet_hiddens=[128, 128]))
        .training(train_batch_size_per_learner=2048, minibatch_size=256, num_epochs=4)
        .training(lr=2e-3, gamma=0.96, lambda_=0.9, vf_clip_param=1000.0)
        .debugging(seed=seed)
        .build_algo()
    )
    for _ in range(iterations):
        algorithm.train()
    seats = [env.unwrapped for env in algorithm.env_runner.env.unwrapped.envs]
    algorithm.stop()
    return np.mean([outcome for seat in seats for outcome in seat.outcomes[-8:]], axis=0)


if __name__ == "__main__":
    start_ray()
    for name, run in (("own", None), ("considerate", Path(sys.argv[1]).resolve())):
        door, win = np.mean([rates(run, 32, seed) for seed in (1, 2, 3)], axis=0)
        print(f"on its {name} reward, PPO opens the door in {door:.2f} and wins {win:.2f}")
