"""A population of double DQNs."""

import copy
from collections.abc import Iterator, Mapping, Sequence

import torch
from torch import Tensor, nn

from sonder_envs.errors import InputError
from sonder_envs.task import Task
from sonder_policies.equations import squared_error, td_target, value_of
from sonder_policies.layers import Perceptron, encoder_for
from sonder_policies.settings import TrainingSettings

Batch = dict[str, Tensor]
"""Tensors shaped [seeds, rows, ...]."""

Losses = dict[str, Tensor]
"""One figure a seed for each name. The sum of `loss` over the seeds is what descends."""


def stacked(history: Sequence[Losses]) -> Losses:
    """Each name's figures as one tensor, [len(history), seeds]."""
    return {key: torch.stack([each[key].detach() for each in history]) for key in history[0]}


class QNetwork(Perceptron):
    """Action values in the learner's reward units."""

    def __init__(self, task: Task, settings: TrainingSettings, name: str) -> None:
        encode, seeds = encoder_for(task.observation), settings.seed_list
        super().__init__(encode, settings.hidden, task.actions, seeds, name, task.reward_scale)


def frozen_copy(network: QNetwork) -> QNetwork:
    return copy.deepcopy(network).requires_grad_(False)


def load_weights(
    module: nn.Module, expected: Mapping[str, Tensor], tensors: Mapping[str, Tensor], source: object
) -> None:
    """Fills and freezes a module, if the stored tensors are the `expected` ones."""
    shapes = [{name: each.shape for name, each in table.items()} for table in (expected, tensors)]
    if shapes[0] != shapes[1]:
        raise InputError(f"{source} is damaged: its weights do not fit its config")
    module.load_state_dict(tensors, strict=False)
    module.requires_grad_(False)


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

    def minibatches(self, rows: Batch, size: int) -> Iterator[Batch]:
        """Targets are worked out for several minibatches at once, in fewer and larger calls."""
        columns = (rows["observation"], rows["action"].long(), self.targets(rows))
        for parts in zip(*(column.split(size, dim=1) for column in columns), strict=True):
            yield dict(zip(("observation", "action", "target"), parts, strict=True))

    def losses(self, batch: Batch) -> Losses:
        """The squared TD error; `batch["target"]` comes from `targets`."""
        value = value_of(self.online(batch["observation"]), batch["action"])
        return {"loss": squared_error(value, batch["target"], self.online.scale)}

    def refresh_target(self) -> None:
        self.target.load_state_dict(self.online.state_dict())
