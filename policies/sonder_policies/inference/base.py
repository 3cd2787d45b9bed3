"""The interface of a reward inference, and the control that needs none."""

import torch
from torch import Tensor, nn

from sonder_envs.task import Array, Rollout, Task
from sonder_policies.dqn import Batch, QNetwork
from sonder_policies.imagination.base import Imagination
from sonder_policies.problem import Problem
from sonder_policies.settings import TrainingSettings


class Inference(nn.Module):
    """Estimates a reward for each piece of evidence. `weights` [seeds, others, events] is the
    regression of those estimates on the other's events, and `known` marks the events seen."""

    weights: Tensor
    known: Tensor
    estimates = True

    def __init__(self, task: Task, settings: TrainingSettings) -> None:
        super().__init__()
        self.task, self.settings = task, settings
        shape = (settings.seeds, len(task.others), len(task.events))
        self.register_buffer("weights", torch.zeros(shape))
        self.register_buffer("known", torch.zeros(shape, dtype=torch.bool))

    def prepare(self, problem: Problem) -> None:
        """Called once before training."""

    def evidence(self, rollout: Rollout, seat: int) -> tuple[dict[str, Array], Array]:
        """Arrays [rows, worlds, ...] about a seat, `events` among them, and which rows count."""
        raise NotImplementedError

    def estimate(self, imagination: Imagination, q: QNetwork, evidence: Batch) -> Tensor:
        """A reward for each row: [seeds, rows]."""
        raise NotImplementedError


class TrueRewards(Inference):
    """The `oracle` control."""

    estimates = False

    def prepare(self, problem: Problem) -> None:
        for other, seat in enumerate(self.task.others):
            table = problem.true_rewards(seat)
            paid = [table.get(event, table.get("step", 0.0)) for event in self.task.events]
            self.weights[:, other] = torch.tensor(paid)
        self.known[:] = True
