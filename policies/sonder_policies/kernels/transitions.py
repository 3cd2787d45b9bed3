"""Turning a rollout into the replay's rows."""

from typing import Any

import numpy as np

from sonder_envs.arrays import Array
from sonder_envs.rollout import Steps
from sonder_policies.kernels.compiling import Share, exact, over_seeds
from sonder_policies.kernels.rows import copy

FIELDS = ("observation", "action", "reward", "discount", "next_observation", "next_legal")


@over_seeds(per_thread=2**19)
def write_transitions(
    share: Share, out: Any, steps: Steps, reward: Array, discount: float, span: int
) -> None:
    """`out` has the FIELDS, each shaped [seeds, rounds * worlds, ...]."""
    for seed in range(*share):
        write_seed(out, seed, steps, reward, np.float32(discount), span)


@exact
def write_seed(
    out: Any, seed: int, steps: Steps, reward: Array, discount: float, span: int
) -> None:
    observation, action, totals, weights, following, legal = out
    rounds, worlds = len(reward), reward.shape[1] // len(action)
    for first in range(rounds):
        for index in range(worlds):
            world, row = seed * worlds + index, first * worlds + index
            last, total, weight = first, reward[first, world], discount
            while last + 1 < min(first + span, rounds) and not steps.ended[last, world]:
                last += 1
                total += weight * reward[last, world]
                weight *= discount
            copy(observation[seed, row], steps.observation[first, world])
            action[seed, row], totals[seed, row] = steps.action[first, world], total
            weights[seed, row] = 0 if steps.terminated[last, world] else weight
            copy(following[seed, row], steps.next_observation[last, world])
            copy(legal[seed, row], steps.next_legal[last, world])
