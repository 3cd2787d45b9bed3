"""Imaginations that map each cell by itself, and the status."""

import math

import torch
from torch import Tensor, nn

from sonder_envs.spec import EnvSpec, Grid
from sonder_policies.data.batches import Batch, Losses
from sonder_policies.imagination.base import Imagination
from sonder_policies.layers import QNetwork
from sonder_policies.problem import Problem
from sonder_policies.settings import TrainingSettings

# In reward scales. Before its status flips, a hunter does the opposite of what the learner would.
# An endless temperature would then fit best, and leave no slope toward the flip.
HOTTEST = 8


def fold(grid: Grid, kinds: Tensor, status: Tensor, table: Tensor) -> Tensor:
    """The table [seeds, features, units] that gives on a view what `table` gives on its image.

    `kinds` [seeds, kinds, kinds] and `status` [seeds, 2, 2] hold a row for each original.
    """
    end = grid.cells * len(grid.kinds)
    cells = (kinds.unsqueeze(1) @ table[:, :end].unflatten(1, (grid.cells, -1))).flatten(1, 2)
    if not grid.flags:
        return torch.cat([cells, table[:, end:]], dim=1)
    return torch.cat([cells, status @ table[:, end : end + 2], table[:, end + 2 :]], dim=1)


def status_map(flip: Tensor, discrete: bool) -> Tensor:
    """0 goes to p and 1 to 1 - p, where p is the sigmoid of `flip` [seeds]."""
    p = (flip > 0).float() if discrete else flip.sigmoid()
    return torch.stack([1 - p, p, p, 1 - p], dim=-1).view(-1, 2, 2)


class CellMap(Imagination):
    """A subclass gives `maps`. They fold into the Q-network's first layer, and so cost little."""

    def maps(self) -> tuple[Tensor, Tensor]:
        """The map of kinds and the map of the status, as `fold` takes them."""
        raise NotImplementedError

    def imagine(self, observation: Tensor) -> Tensor:
        grid, (kinds, status) = self.task.grid, self.maps()
        features = self.encode(observation)
        end = grid.cells * len(grid.kinds)
        # A one-hot cell picks one row of its seed's map.
        firsts = len(grid.kinds) * torch.arange(len(kinds)).view(-1, 1)
        rows = (observation[..., : grid.cells].flatten(1) + firsts).flatten()
        cells = kinds.flatten(0, 1).index_select(0, rows)
        features[..., :end] = cells.view(*observation.shape[:2], end)
        if grid.flags:
            features[..., end : end + 2] = features[..., end : end + 2].clone() @ status
        return features

    def other_q(self, q: QNetwork, observation: Tensor) -> Tensor:
        return q(observation, fold(self.task.grid, *self.maps(), q.first))

    def distance(self, observation: Tensor) -> Tensor:
        grid = self.task.grid
        # A one-hot is 2 * (1 - p) away from a distribution that leaves it the share p.
        kinds, status = (2 - 2 * rows.diagonal(dim1=1, dim2=2) for rows in self.maps())
        cells = observation[..., : grid.cells].long()
        total = kinds.gather(1, cells.flatten(1)).view(cells.shape).sum(-1)
        if grid.flags:
            total = total + status.gather(1, observation[..., grid.status].long())
        return total


class LearnedCellMap(CellMap):
    """The paper's E-Feature."""

    fixed: Tensor

    def __init__(self, task: EnvSpec, settings: TrainingSettings, seat: int) -> None:
        super().__init__(task, settings, seat)
        count = len(task.grid.kinds)
        self.kinds = nn.Parameter(torch.eye(count).repeat(settings.seeds, 1, 1))
        self.flip = nn.Parameter(torch.zeros(settings.seeds))
        fixed = torch.zeros(count, 1, dtype=torch.bool)
        fixed[task.grid.fixed_kinds] = settings.fixed_kinds
        self.register_buffer("fixed", fixed, persistent=False)

    def maps(self) -> tuple[Tensor, Tensor]:
        kinds = torch.where(self.fixed, torch.eye(len(self.fixed)), self.kinds.softmax(-1))
        # Values are read through a discrete status: half a flip makes harm look harmless.
        return kinds, status_map(self.flip, self.settings.discrete_status and not self.training)

    def losses(self, q: QNetwork, decisions: Batch) -> Losses:
        if self.settings.temperature:
            self.log_temperature.data.clamp_(max=math.log(HOTTEST * self.task.reward_scale))
        return super().losses(q, decisions)


class HardCellMap(CellMap):
    """`kinds` [seeds, kinds] and `status` [seeds, 2] hold each original's image."""

    kinds: Tensor
    status: Tensor

    def __init__(self, task: EnvSpec, settings: TrainingSettings, seat: int) -> None:
        super().__init__(task, settings, seat)
        for name, count in (("kinds", len(task.grid.kinds)), ("status", 2)):
            self.register_buffer(name, torch.arange(count).repeat(settings.seeds, 1))

    def maps(self) -> tuple[Tensor, Tensor]:
        return torch.eye(self.kinds.shape[1])[self.kinds], torch.eye(2)[self.status]

    def kind_images(self, seed: int) -> dict[str, str]:
        names, images = self.task.grid.kinds, enumerate(self.kinds[seed].tolist())
        return {names[kind]: names[image] for kind, image in images if image != kind}


class GivenSwap(HardCellMap):
    """The paper's B-Vis. Only its temperature trains, which changes no value."""

    def prepare(self, problem: Problem) -> None:
        swaps, flips = problem.given_analogy(self.seat)
        for kind, image in swaps.items():
            self.kinds[:, kind] = image
        if flips:
            self.status[:] = torch.tensor([1, 0])


class GivenSwapWithoutButton(GivenSwap):
    """The paper's B-Invis."""

    def prepare(self, problem: Problem) -> None:
        super().prepare(problem)
        grid = self.task.grid
        self.kinds[:, grid.kinds.index("the button")] = grid.fixed_kinds[0]
