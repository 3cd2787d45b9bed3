"""A start for seats that random play never pays.

With no reward to go by, a policy drifts with its critic's noise, and may drift away from the only
thing that would ever pay. So such a seat is at first paid for making events happen.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sonder_envs.arrays import Array, library_of, on_host
from sonder_envs.rollout import Rollout
from sonder_envs.spec import EnvSpec

# In a round, as shares of a seat's reward scale: its own pay under which it is curious, and what
# each kind of event then brings it on average.
LEAST_PAY, BONUS = 3e-4, 0.01
# A rarer event is paid as if it came this often.
RAREST = 0.01
ROLLOUTS = 25


class Curiosity:
    """The first rollout settles which seats are curious. The bonus then fades over ROLLOUTS."""

    def __init__(self, task: EnvSpec, seeds: int) -> None:
        self.task, self.done = task, 0
        self.is_curious = np.zeros((seeds, 1, len(task.learners)), bool)

    def added_to(self, reward: Array, rollout: Rollout) -> Array:
        """`reward` [rows, worlds, learning seats] is each seat's own."""
        task, by_seed = self.task, (len(reward), len(self.is_curious), -1, reward.shape[2])
        scales = np.array([*task.reward_scales.values()])
        if not self.done and task.named_events:
            paid = np.abs(on_host(reward)).reshape(by_seed).mean((0, 2))
            self.is_curious[:, 0] = paid < LEAST_PAY * scales
        weights = self.is_curious * max(0, 1 - self.done / ROLLOUTS) * BONUS * scales
        self.done += 1
        if not weights.any():
            return reward
        amounts, present = map(on_host, rollout.event_amounts(task.learners))
        amounts = np.abs(amounts * present[..., None]).reshape(*by_seed, amounts.shape[-1])
        shares = (amounts / amounts.mean((0, 2), keepdims=True).clip(RAREST)).sum(-1)
        bonus = (shares * weights).astype(np.float32).reshape(reward.shape)
        return reward + library_of(reward).asarray(bonus, device=reward.device)

    def get_state(self) -> dict[str, Any]:
        return {"done": self.done, "is_curious": self.is_curious.copy()}

    def set_state(self, state: Mapping[str, Any]) -> None:
        self.done, self.is_curious[:] = state["done"], state["is_curious"]
