"""The part of a state's value that the whole map shows, and no view. Only training needs it."""

import math

import torch
from torch import Tensor, nn

from sonder_envs.spec import EnvSpec
from sonder_policies.layers import Numbers, Perceptron
from sonder_policies.settings import TrainingSettings

UNITS = 32
MOST_NEAR = 7


class Surveyor(nn.Module):
    """It reads a census and not each cell, so what it learns in one place holds in all."""

    near: Tensor

    def __init__(self, task: EnvSpec, settings: TrainingSettings, name: str) -> None:
        super().__init__()
        self.patch_kinds, self.levels = task.patch_kinds, 1 + MOST_NEAR * bool(task.patch_kinds)
        encode = Numbers(len(task.grid.kinds) * self.levels)
        self.network = Perceptron(encode, UNITS, 1, settings.seed_list, f"{name}/map")
        near = torch.zeros(len(task.near), len(task.near))
        for cell, others in enumerate(task.near):
            near[cell, others] = 1
        self.register_buffer("near", near, persistent=False)

    def census(self, states: Tensor) -> Tensor:
        """[seeds, rows, cells] -> [seeds, rows, features]: the cells of each kind are counted, and
        where items grow in patches, by how many of those are near."""
        classes = states.long()
        if self.patch_kinds:
            grows = torch.stack([states == kind for kind in self.patch_kinds]).any(0)
            classes = (
                classes * self.levels + (grows.float() @ self.near).clamp_max(MOST_NEAR).long()
            )
        counts = torch.zeros(*states.shape[:2], self.network.encode.features, device=states.device)
        share = counts.new_full((), 1 / math.sqrt(states.shape[-1]))
        return counts.scatter_add_(-1, classes, share.expand(classes.shape))

    def forward(self, census: Tensor) -> Tensor:
        return self.network(census).squeeze(-1)
