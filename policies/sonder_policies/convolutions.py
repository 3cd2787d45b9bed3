"""A small convolutional network, which turns pictures into a perceptron's features."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, linear, pad

from sonder_envs.pictures import Picture
from sonder_envs.spec import Pictures
from sonder_policies.rng import uniform

# A picture is cut into at most this many patches along each side.
PATCHES = 21
CHANNELS = (16, 32, 32)
# Rows are taken some at a time, since a rollout's would take gigabytes. The first layer takes
# fewer still, so that their pixels stay in the CPU's cache as floats.
ROWS_AT_ONCE, PIXELS_AT_ONCE = 128, 2**18


def unpacked(view: Pictures, observation: Tensor) -> tuple[list[Tensor], Tensor]:
    """From [rows, bytes]: each picture [rows, frames, height, width, channels], and the numbers."""
    frames = observation.unflatten(-1, (view.frames, -1))
    *parts, numbers = frames.split([each.nbytes for each in view.pictures] + [4 * view.numbers], -1)
    pictures = [
        (_as_floats(part) if each.is_float else part).unflatten(-1, each.shape)
        for each, part in zip(view.pictures, parts, strict=True)
    ]
    return pictures, _as_floats(numbers).flatten(-2)


def _as_floats(entries: Tensor) -> Tensor:
    if not entries.numel():
        return entries.float()
    return entries.flatten().clone().view(torch.float32).view(*entries.shape[:-1], -1)


class Pixels:
    """Pictures as one long row of standardized features, for a network of a user's own."""

    def __init__(self, view: Pictures) -> None:
        self.view, self.entries = view, view.entries
        pixels = sum(math.prod(each.shape) for each in view.pictures)
        self.features = view.frames * (pixels + view.numbers)
        self._backgrounds = [torch.from_numpy(each.background) for each in view.pictures]

    def __call__(self, observation: Tensor) -> Tensor:
        pictures, numbers = unpacked(self.view, observation)
        parts = zip(pictures, self._backgrounds, self.view.pictures, strict=True)
        return torch.cat(
            [*(((p - b) / each.spread).flatten(-4) for p, b, each in parts), numbers], -1
        )


class Tower(nn.Module):
    """For one picture. The first layer reads patches that do not overlap, so that it is one matrix
    product and yet misses no pixel. Each later one halves the sides."""

    background: Tensor

    def __init__(self, picture: Picture, frames: int, seeds: Sequence[int], name: str) -> None:
        super().__init__()
        sides, self.spread = picture.shape[:2], picture.spread
        self.patch = [math.ceil(side / PATCHES) for side in sides]
        self.margins = [-side % patch for side, patch in zip(sides, self.patch, strict=True)]
        background = self._patches(
            torch.from_numpy(picture.background).expand(1, frames, -1, -1, -1)
        )
        self.register_buffer("background", background.contiguous(), persistent=False)
        _, rows, columns, inputs = background.shape
        shapes = [(inputs,), *((3, 3, channels) for channels in CHANNELS[:-1])]
        self.kernels, self.biases = nn.ParameterList(), nn.ParameterList()
        for layer, (outputs, shape) in enumerate(zip(CHANNELS, shapes, strict=True)):
            draws = 2 * uniform(seeds, f"{name}/{layer}", 0, outputs, *shape) - 1
            self.kernels.append(torch.from_numpy(draws * (6 / math.prod(shape)) ** 0.5).float())
            self.biases.append(torch.zeros(len(seeds), outputs))
        shrunk = 2 ** (len(CHANNELS) - 1)
        self.features = math.ceil(rows / shrunk) * math.ceil(columns / shrunk) * CHANNELS[-1]

    def forward(self, pixels: Tensor, seed: int) -> Tensor:
        """[rows, frames, height, width, channels] -> [rows, features]"""
        (first, bias), *rest = (
            (k[seed], b[seed]) for k, b in zip(self.kernels, self.biases, strict=True)
        )
        first, rows = first / self.spread, max(1, PIXELS_AT_ONCE // self.background.numel())
        blocks = [linear(self._centred(block), first, bias) for block in pixels.split(rows)]
        hidden = torch.cat(blocks).relu_().permute(0, 3, 1, 2)
        for kernel, bias in rest:
            hidden = conv2d(hidden, kernel.permute(0, 3, 1, 2), bias, stride=2, padding=1).relu_()
        return hidden.permute(0, 2, 3, 1).flatten(1)

    def _centred(self, pixels: Tensor) -> Tensor:
        return self._patches(pixels).to(torch.float32, copy=True).sub_(self.background)

    def _patches(self, pixels: Tensor) -> Tensor:
        """-> [rows, patches down, patches across, a patch's values]"""
        if any(self.margins):
            pixels = pad(pixels, (0, 0, 0, self.margins[1], 0, self.margins[0]))
        cut = pixels.unflatten(3, (-1, self.patch[1])).unflatten(2, (-1, self.patch[0]))
        return cut.permute(0, 2, 4, 1, 3, 5, 6).flatten(3)


class Convolutions(nn.Module):
    """[seeds, rows, bytes] -> [seeds, rows, features]"""

    def __init__(self, view: Pictures, seeds: Sequence[int], name: str) -> None:
        super().__init__()
        self.view, self.entries = view, view.entries
        towers = [
            Tower(each, view.frames, seeds, f"{name}/picture {index}")
            for index, each in enumerate(view.pictures)
        ]
        self.towers = nn.ModuleList(towers)
        self.features = sum(tower.features for tower in towers) + view.frames * view.numbers

    def forward(self, observation: Tensor) -> Tensor:
        return torch.stack(
            [
                torch.cat([self._features(block, seed) for block in rows.split(ROWS_AT_ONCE)])
                for seed, rows in enumerate(observation)
            ]
        )

    def _features(self, rows: Tensor, seed: int) -> Tensor:
        pictures, numbers = unpacked(self.view, rows)
        pairs = zip(self.towers, pictures, strict=True)
        return torch.cat([*(tower(pixels, seed) for tower, pixels in pairs), numbers], 1)
