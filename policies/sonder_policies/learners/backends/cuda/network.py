"""A `Perceptron` on one-hot features, run by the kernels of `passes.py`."""

import math
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sonder_envs.arrays import Array
from sonder_envs.games.batch import Share
from sonder_policies.layers import OneHot, Perceptron
from sonder_policies.learners.backends.cuda.storage import DeviceAdam
from sonder_policies.learners.backends.cuda.threads import launch, threaded, upload

# A layer must fit a program's registers, and a tensor core takes no side under 16.
WIDEST, SMALLEST = 128, 16
# The fastest that were measured on an H100: rows to a tile, and warps to a program.
PASS_TILE, PASS_WARPS, DESCENT_TILE, DESCENT_WARPS = 128, 8, 64, 4


def is_covered(network: Perceptron) -> bool:
    _, outputs, units = network.last.shape
    return outputs <= units <= WIDEST and isinstance(network.encode, OneHot)


def narrow_type(device: torch.device) -> torch.dtype:
    """Triton's interpreter cannot multiply bfloat16."""
    return torch.bfloat16 if device.type == "cuda" else torch.float32


class FusedNetwork:
    """It computes with `tables`, a narrow copy of the weights. `refresh` makes that current."""

    def __init__(self, network: Perceptron) -> None:
        encode: Any = network.encode
        self.network, self.device = network, network.first.device
        self._kernels = import_module("sonder_policies.learners.backends.cuda.passes")
        self._starts = upload(np.array(encode.starts, np.int32), self.device)
        seeds, self._outputs, self._width = network.last.shape
        self._parts = math.ceil(encode.features / self._kernels.INPUTS.value)
        self._words = self._parts * self._kernels.STRIDE.value
        units, heads = (
            max(SMALLEST, 1 << (n - 1).bit_length()) for n in (self._width, self._outputs)
        )
        self._sizes = self._words, units, heads
        rows = [32 * self._words, units, heads, 1, 1]
        self.tables = self._narrow(seeds, sum(rows), units).zero_()
        first, second, last, second_bias, last_bias = self.tables.split(rows, 1)
        self._places = first, second, second_bias, last, last_bias

    def refresh(self) -> None:
        for place, weight in zip(self._places, self.network.weights(), strict=True):
            place[:, : weight.shape[1], : weight.shape[2]] = weight.detach()

    def pack(self, observations: Tensor, chosen: Tensor) -> Tensor:
        """The rows `chosen` [seeds, rows] of [any, entries], as bits: [seeds, rows, words]."""
        bits = chosen.new_empty((chosen.numel(), self._words), dtype=torch.int32)
        launch(_pack, len(bits), self.device, observations, chosen.flatten(), self._starts, bits)
        return bits.view(*chosen.shape, -1)

    def values(self, observation: Tensor) -> Tensor:
        """As `Perceptron.forward`, with no gradient."""
        return self(self._bits_of(observation))

    def __call__(self, bits: Tensor, kept: Tensor | None = None) -> Tensor:
        """[seeds, rows, outputs]"""
        out = bits.new_empty((*bits.shape[:2], self._outputs), dtype=torch.float32)
        self._over_tiles(self._kernels.write_outputs, bits, out, kept)
        return out

    def traced(self, observation: Tensor) -> tuple[Tensor, Callable[[Tensor, DeviceAdam], None]]:
        """The outputs, and a function that takes a step of Adam from a loss's gradient at them."""
        bits, rows = self._bits_of(observation), observation.shape[1]
        kept, slopes = self._room(rows + -rows % _tile_for(rows))

        def descend(gradient: Tensor, optimizer: DeviceAdam) -> None:
            self._over_tiles(self._kernels.carry_back, gradient.contiguous(), kept, slopes)
            self._descend(bits, rows, kept, slopes, optimizer, 1)
            self._count_steps(optimizer, 1)

        return self(bits, kept), descend

    def fit(
        self, bits: Tensor, columns: Tensor, goals: Tensor, batch: int, optimizer: DeviceAdam
    ) -> Tensor:
        """A step of Adam for each `batch` rows, on the squared error of each row's output in
        `columns`. Returns the losses, [minibatches, seeds]. `batch` is a multiple of SMALLEST."""
        (seeds, rows), tile = goals.shape, math.gcd(batch, PASS_TILE)
        room, misses = self._room(batch), torch.empty_like(goals)
        for done, top in enumerate(range(0, rows, batch)):
            self._kernels.regress[batch // tile, seeds](
                self.tables,
                *(each[:, top:] for each in (bits, columns, goals, misses)),
                *room,
                rows,
                self.network.scale,
                *self._sizes,
                batch,
                tile,
                num_warps=_warps_for(tile),
            )
            self._descend(bits[:, top:], rows, *room, optimizer, done + 1)
        self._count_steps(optimizer, rows // batch)
        return misses.view(seeds, -1, batch).square().mean(-1).T

    def _bits_of(self, observation: Tensor) -> Tensor:
        seeds, rows, _ = observation.shape
        every = torch.arange(seeds * rows, device=self.device).view(seeds, rows)
        return self.pack(observation.flatten(0, 1).contiguous(), every)

    def _over_tiles(self, kernel: Any, *tensors: Any) -> None:
        seeds, rows, _ = tensors[0].shape
        tile, constants = _tile_for(rows), (self.network.scale, *self._sizes, self._outputs)
        kernel[math.ceil(rows / tile), seeds](
            self.tables, *tensors, rows, *constants, tile, num_warps=_warps_for(tile)
        )

    def _descend(
        self, bits: Tensor, rows: int, kept: Tensor, slopes: Tensor, adam: DeviceAdam, later: int
    ) -> None:
        """The tables stay current."""
        (seeds, batch, heads), units, weights = slopes.shape, kept.shape[3], self.network.weights()
        piece = min(units, 64)
        self._kernels.descend[self._parts + units // piece + 1, seeds](
            self.tables,
            tuple(weight.detach() for weight in weights),
            tuple(adam.state[weight]["moments"] for weight in weights),
            bits,
            kept,
            slopes,
            rows,
            adam.state[weights[0]]["step"],
            later,
            adam.rate_of[weights[0]],
            *self._sizes,
            self.network.encode.features,
            self._width,
            self._outputs,
            batch,
            math.gcd(batch, DESCENT_TILE),
            piece,
            num_warps=max(DESCENT_WARPS, heads // 16),
            num_stages=2,
        )

    def _count_steps(self, optimizer: DeviceAdam, count: int) -> None:
        torch._foreach_add_([optimizer.state[w]["step"] for w in self.network.weights()], count)

    def _room(self, batch: int) -> tuple[Tensor, Tensor]:
        """`kept` and `slopes`."""
        seeds, (_, units, heads) = len(self.tables), self._sizes
        kept = self._narrow(seeds, self._kernels.KEPT.value, batch, units)
        return kept, self._narrow(seeds, batch, heads)

    def _narrow(self, *shape: int) -> Tensor:
        return torch.empty(shape, dtype=narrow_type(self.device), device=self.device)


def _tile_for(rows: int) -> int:
    return PASS_TILE if rows >= PASS_TILE else PASS_TILE // 2


def _warps_for(tile: int) -> int:
    return PASS_WARPS if tile == PASS_TILE else PASS_WARPS // 2


@threaded
def _pack(observations: Array, chosen: Array, starts: Array, bits: Array, share: Share) -> None:
    for row in range(share[0], share[1]):
        seen, entry = observations[chosen[row]], 0
        # The features come in rising order, so each word is finished before the next is begun.
        for word in range(bits.shape[1]):
            features = 0
            while entry < len(starts) and starts[entry] + seen[entry] < 32 * (word + 1):
                features |= 1 << (starts[entry] + seen[entry]) % 32
                entry += 1
            bits[row, word] = features
