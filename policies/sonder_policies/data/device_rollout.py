"""A rollout that stays on the device where it was played."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from sonder_envs.arrays import Array, on_host
from sonder_envs.rollout import Rollout


@dataclass(frozen=True)
class DeviceRollout(Rollout):
    """Its arrays are tensors, and hold until the next rollout is collected."""

    totals: tuple[Array, Array] | None = None
    """For each seed, how many episodes ended, and the sums of their outcomes."""

    @cached_property
    def on_host(self) -> Rollout:
        return self.mapped(on_host)


def hosted(rollout: Rollout) -> Rollout:
    """With NumPy arrays, wherever it was played."""
    return getattr(rollout, "on_host", rollout)


def device_of(rollout: Rollout) -> Any:
    """None for one that was played on the host."""
    return rollout.steps.reward.device if isinstance(rollout, DeviceRollout) else None
