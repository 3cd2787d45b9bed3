"""The interface of a reward inference, and the control that needs none."""

from typing import Any

import torch
from torch import Tensor, nn

from sonder_envs.task import Array, Rollout, Task, Transitions
from sonder_policies.dqn import Batch, QNetwork
from sonder_policies.imagination.base import Imagination
from sonder_policies.problem import Problem
from sonder_policies.settings import TrainingSettings


def transitions_of(
    moves: Transitions, seat: int, with_reward: bool = False
) -> tuple[dict[str, Array], Array]:
    """A seat's transitions, and which of them count."""
    rows = {name: array[:, :, seat] for name, array in moves._asdict().items()}
    if not with_reward:
        del rows["reward"]
    return rows | {"action": rows["action"].clip(0)}, rows["action"] >= 0


class Inference(nn.Module):
    """Estimates a reward for each piece of evidence. `weights` [seeds, others, events] is the
    regression of those estimates on the other's events, and `known` marks the events seen.
    Without events, it holds the estimates' mean and median."""

    weights: Tensor
    known: Tensor

    def __init__(self, task: Task, settings: TrainingSettings) -> None:
        super().__init__()
        self.task, self.settings = task, settings
        shape = (settings.seeds, len(task.others), len(task.events))
        self.register_buffer("weights", torch.zeros(shape))
        self.register_buffer("known", torch.zeros(shape, dtype=torch.bool))

    def prepare(self, problem: Problem) -> None:
        """Called once before training."""

    def evidence(self, rollout: Rollout, seat: int) -> tuple[dict[str, Array], Array]:
        """Arrays [rows, worlds, ...] about a seat, with `events` if any, and which rows count."""
        raise NotImplementedError

    def estimate(self, imagination: Imagination, q: QNetwork, evidence: Batch) -> Tensor:
        """A reward for each row: [seeds, rows]."""
        raise NotImplementedError


class TrueRewards(Inference):
    """The `oracle` control."""

    def prepare(self, problem: Problem) -> None:
        for other, seat in enumerate(self.task.others if self.task.has_events else ()):
            table = problem.true_rewards(seat)
            paid = [table.get(event, table.get("step", 0.0)) for event in self.task.events]
            self.weights[:, other], self.known[:, other] = torch.tensor(paid), True

    def evidence(self, rollout: Rollout, seat: int) -> tuple[dict[str, Array], Array]:
        assert isinstance(rollout.moves, Transitions)
        return transitions_of(rollout.moves, seat, with_reward=True)

    def estimate(self, imagination: Any, q: Any, evidence: Batch) -> Tensor:
        return evidence["reward"]
