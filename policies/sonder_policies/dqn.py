"""A population of double DQNs."""

import copy

import torch
from torch import Tensor, nn

from sonder_envs.task import Task
from sonder_policies.equations import td_target, value_of
from sonder_policies.layers import Perceptron
from sonder_policies.settings import TrainingSettings

Batch = dict[str, Tensor]
"""Tensors shaped [seeds, rows, ...]."""

Losses = dict[str, Tensor]
"""One figure a seed for each name. The sum of `loss` over the seeds is what descends."""


class QNetwork(Perceptron):
    """Action values in the learner's reward units."""

    def __init__(self, task: Task, settings: TrainingSettings, name: str) -> None:
        sizes, seeds = task.observation.sizes, settings.seed_list
        super().__init__(sizes, settings.hidden, task.actions, seeds, name, task.reward_scale)


def frozen_copy(network: QNetwork) -> QNetwork:
    return copy.deepcopy(network).requires_grad_(False)


class DQN(nn.Module):
    def __init__(self, task: Task, settings: TrainingSettings, name: str) -> None:
        super().__init__()
        self.online = QNetwork(task, settings, name)
        self.target = frozen_copy(self.online)

    @torch.no_grad()
    def targets(self, batch: Batch) -> Tensor:
        following = batch["next_observation"]
        return td_target(
            batch["reward"],
            batch["discount"],
            self.online(following),
            self.target(following),
            batch["next_legal"],
        )

    def losses(self, batch: Batch) -> Losses:
        """The squared TD error; `batch["target"]` comes from `targets`."""
        error = value_of(self.online(batch["observation"]), batch["action"]) - batch["target"]
        return {"loss": (error / self.online.scale).square().mean(-1)}

    def refresh_target(self) -> None:
        self.target.load_state_dict(self.online.state_dict())
