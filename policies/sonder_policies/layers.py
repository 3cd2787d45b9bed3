"""Layers for a population: each tensor has a leading axis of independent seeds."""

from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag

from sonder_envs.task import Array
from sonder_policies.chance import uniform


def random_weight(seeds: Sequence[int], name: str, fan_in: int, *shape: int) -> nn.Parameter:
    draws = (2 * uniform(seeds, name, 0, *shape) - 1) / np.sqrt(fan_in)
    return nn.Parameter(torch.from_numpy(draws).float())


@numba.njit(cache=True)
def _add_to_rows(table: Array, rows: Array, values: Array) -> None:
    for sample in range(len(rows)):
        value = values[sample]
        for row in rows[sample]:
            target = table[row]
            for unit in range(len(value)):
                target[unit] += value[unit]


class _SumRows(torch.autograd.Function):
    """`embedding_bag`, whose own backward pass on a CPU sorts the indices and is far slower."""

    @staticmethod
    def forward(context: Any, table: Tensor, rows: Tensor) -> Tensor:
        context.rows, context.shape = rows.numpy(), table.shape
        return embedding_bag(rows, table.detach(), mode="sum")

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        total = gradient.new_zeros(context.shape)
        _add_to_rows(total.numpy(), context.rows, gradient.contiguous().numpy())
        return total, None


class OneHot(nn.Module):
    """Observations of small integers as one-hot features: entry i takes `sizes[i]` of them."""

    starts: Tensor

    def __init__(self, sizes: Sequence[int], seeds: int) -> None:
        super().__init__()
        self.entries, self.features = len(sizes), sum(sizes)
        starts = np.cumsum([0, *sizes[:-1]]) + self.features * np.arange(seeds)[:, None, None]
        self.register_buffer("starts", torch.from_numpy(starts).int(), persistent=False)

    def forward(self, observation: Tensor) -> Tensor:
        """[seeds, batch, entries] -> [seeds, batch, features]"""
        features = torch.zeros(*observation.shape[:2], self.features, device=observation.device)
        return features.scatter_(2, (observation + self.starts[0]).long(), 1.0)

    def times(self, observation: Tensor, weight: Tensor) -> Tensor:
        """`self(observation) @ weight`, for a weight [seeds, features, units], by summing rows."""
        rows, table = (observation + self.starts).flatten(0, 1), weight.flatten(0, 1)
        if table.requires_grad and torch.is_grad_enabled() and table.is_cpu:
            total = _SumRows.apply(table, rows)
        else:
            total = embedding_bag(rows, table.detach() if table.is_cpu else table, mode="sum")
        return total.view(*observation.shape[:2], -1)


class Perceptron(nn.Module):
    """Two hidden layers with ReLU on one-hot features."""

    def __init__(
        self, sizes: Sequence[int], hidden: int, outputs: int, seeds: Sequence[int], name: str
    ) -> None:
        super().__init__()
        self.encode = OneHot(sizes, len(seeds))
        features = self.encode.features
        self.first = random_weight(seeds, f"{name}/first", features, features, hidden)
        self.second = random_weight(seeds, f"{name}/second", hidden, hidden, hidden)
        self.second_bias = nn.Parameter(torch.zeros(len(seeds), 1, hidden))
        self.last = random_weight(seeds, f"{name}/last", hidden, outputs, hidden)
        self.last_bias = nn.Parameter(torch.zeros(len(seeds), outputs, 1))

    def forward(self, observation: Tensor, first: Tensor | None = None) -> Tensor:
        """[seeds, batch, entries] -> [seeds, batch, outputs]; `first` replaces the first layer."""
        return self.finish(self.encode.times(observation, self.first if first is None else first))

    def on_features(self, features: Tensor) -> Tensor:
        """The same for features that need not be one-hot, such as an imagined state."""
        return self.finish(torch.bmm(features, self.first))

    def finish(self, first_layer: Tensor) -> Tensor:
        hidden = torch.baddbmm(self.second_bias, first_layer.relu(), self.second).relu_()
        # With few outputs, the product is three times as fast with the batch as its last axis.
        return torch.baddbmm(self.last_bias, self.last, hidden.mT).mT
