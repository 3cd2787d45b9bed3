"""Rounds per second of stock RLlib multi-agent DQN on assistive-1, beside the frozen other.

It has Sonder's one-hot inputs, 128x128 network and double Q target, one core, and 4 replays for
each of the learner's transitions. A round is two of RLlib's environment steps.
"""

import argparse
import time
from typing import NamedTuple

import torch
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from ray.rllib.core.rl_module.multi_rl_module import MultiRLModuleSpec
from ray.rllib.core.rl_module.rl_module import RLModuleSpec

from sonder_cluster.startup import ray_session
from sonder_envs.rllib import MultiAgentGame
from sonder_policies.rllib.scripted import scripted_specs

GAME = "assistive-1"
REPLAYS = 4


class Tuning(NamedTuple):
    worlds: int
    fragment: int
    """Environment steps in each world between updates."""
    batch: int


BEST = Tuning(worlds=64, fragment=32, batch=1024)
SEARCHED = [
    Tuning(16, 32, 256),
    Tuning(64, 8, 256),
    Tuning(8, 256, 1024),
    Tuning(32, 64, 1024),
    Tuning(64, 32, 256),
    Tuning(64, 32, 1024),
    Tuning(64, 32, 4096),
    Tuning(128, 64, 2048),
]


def stock_config(tuning: Tuning) -> DQNConfig:
    network = DefaultModelConfig(
        fcnet_hiddens=[128, 128], fcnet_activation="relu", head_fcnet_hiddens=[]
    )
    modules = {"learner": RLModuleSpec(model_config=network), **scripted_specs(GAME)}
    return (
        DQNConfig()
        .environment(MultiAgentGame, env_config={"game": GAME, "one_hot": True})
        .env_runners(
            num_env_runners=0,
            num_envs_per_env_runner=tuning.worlds,
            rollout_fragment_length=tuning.fragment,
        )
        .multi_agent(
            policies=list(modules),
            policy_mapping_fn=lambda agent, *_, **__: agent,
            policies_to_train=["learner"],
        )
        .rl_module(rl_module_spec=MultiRLModuleSpec(rl_module_specs=modules))
        .training(
            dueling=False,
            train_batch_size_per_learner=tuning.batch,
            # RLlib counts replays per environment step, and the learner takes every other one.
            training_intensity=REPLAYS / 2,
            num_steps_sampled_before_learning_starts=0,
            replay_buffer_config={"type": "MultiAgentEpisodeReplayBuffer", "capacity": 131_072},
        )
        .reporting(min_time_s_per_iteration=0, min_sample_timesteps_per_iteration=2048)
        .debugging(seed=0)
    )


def stock_rounds_per_second(seconds: float = 10, tuning: Tuning = BEST) -> float:
    """Rounds per second of this process's CPU time, start-up and a first iteration apart."""
    torch.set_num_threads(1)
    with ray_session(cores=1):
        algorithm = stock_config(tuning).build_algo()
        first = last = _counts(algorithm.train())
        start = time.process_time()
        while (elapsed := time.process_time() - start) < seconds:
            last = _counts(algorithm.train())
        algorithm.stop()
    rounds, replayed = last[0] - first[0], last[1] - first[1]
    if abs(replayed / rounds - REPLAYS) > 0.1:
        raise RuntimeError(f"{tuning} replays {replayed / rounds:.2f} times, not {REPLAYS}")
    return rounds / elapsed


def _counts(result: dict) -> tuple[float, float]:
    """The rounds played and the transitions replayed so far."""
    return (
        result["env_runners"]["num_env_steps_sampled_lifetime"] / 2,
        result["learners"]["learner"]["num_module_steps_trained_lifetime"],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=10, help="for each setting")
    parser.add_argument("--search", action="store_true", help="try other settings too")
    options = parser.parse_args()
    with ray_session(cores=1):
        for tuning in SEARCHED if options.search else [BEST]:
            speed = stock_rounds_per_second(options.seconds, tuning)
            print(f"{tuning}: {speed:,.0f} rounds per second", flush=True)


if __name__ == "__main__":
    main()
