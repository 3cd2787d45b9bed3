"""The paper's E-Image: one network rewrites the whole view."""

import torch
from torch import Tensor, nn

from sonder_envs.spec import EnvSpec
from sonder_policies.imagination.base import Imagination
from sonder_policies.imagination.cell_maps import LearnedCellMap
from sonder_policies.layers import Perceptron
from sonder_policies.settings import TrainingSettings

HIDDEN = 64


class WholeView(LearnedCellMap):
    """Each cell's logits are its kind's, plus what a network makes of the whole observation."""

    other_q = Imagination.other_q
    distance = Imagination.distance

    def __init__(self, task: EnvSpec, settings: TrainingSettings, seat: int) -> None:
        super().__init__(task, settings, seat)
        grid = task.grid
        outputs = grid.cells * len(grid.kinds)
        self.network = Perceptron(self.encode, HIDDEN, outputs, settings.seed_list, f"image/{seat}")
        nn.init.zeros_(self.network.last)

    def imagine(self, observation: Tensor) -> Tensor:
        grid, features = self.task.grid, self.encode(observation)
        count, end = len(grid.kinds), grid.cells * len(grid.kinds)
        # Kinds come before cells and rows here: a softmax over a short last axis is slow.
        seen = features[..., :end].mT.unflatten(1, (grid.cells, count))
        context = self.network(observation).mT.unflatten(1, (grid.cells, count))
        imagined = (self.kinds.mT.unsqueeze(1) @ seen + context).softmax(2)
        keeps = (seen * self.fixed).sum(2, keepdim=True)
        parts = [torch.lerp(imagined, seen, keeps).flatten(1, 2).mT, features[..., end:]]
        if grid.flags:
            parts[1:] = [features[..., end : end + 2] @ self.maps()[1], features[..., end + 2 :]]
        return torch.cat(parts, dim=-1)
