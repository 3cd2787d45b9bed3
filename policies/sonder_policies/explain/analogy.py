"""The parts of an analogy that matter on held-out moves."""

from typing import NamedTuple

import torch
from torch import Tensor

from sonder_policies.data.batches import Batch
from sonder_policies.explain.prediction import chance_surprise, clearly_above
from sonder_policies.imagination.base import Imagination
from sonder_policies.imagination.cell_maps import HardCellMap
from sonder_policies.imagination.search import SearchedAnalogy, best_temperature
from sonder_policies.layers import QNetwork

MAP_ROWS = 4096


class Analogy(NamedTuple):
    fits: bool
    """Whether it predicts held-out moves better than chance. If not, it claims nothing."""
    kinds: dict[int, int]
    """The image of each kind that matters. A kind may be its own: both agents treat it alike."""
    status: dict[int, int]
    """The values of the status that it changes."""


def hard_images(imagination: Imagination, observation: Tensor) -> Tensor:
    """What each kind, and then status 0 and 1, most often becomes: [1, kinds + 2]."""
    if isinstance(imagination, HardCellMap):
        return torch.cat([imagination.kinds, imagination.status], dim=1)
    grid, views = imagination.task.grid, observation[:, :MAP_ROWS]
    count, end = len(grid.kinds), grid.cells * len(grid.kinds)
    seen, imagined = imagination.encode(views)[0], imagination.imagine(views)[0]

    def likeliest(features: slice, values: int) -> Tensor:
        pairs = seen[:, features].reshape(-1, values).T @ imagined[:, features].reshape(-1, values)
        return (pairs + 1e-6 * torch.eye(values)).argmax(1)

    status = likeliest(slice(end, end + 2), 2) if grid.flags else torch.arange(2)
    return torch.cat([likeliest(slice(end), count), status])[None]


def tested_analogy(imagination: Imagination, q: QNetwork, held_out: Batch) -> Analogy:
    """A change is claimed when undoing it predicts clearly worse, and a kind that stays as it is
    when hiding it does."""
    grid, least = imagination.task.grid, imagination.settings.change_cost
    judge = SearchedAnalogy(imagination.task, imagination.settings, imagination.seat)
    images = hard_images(imagination, held_out["observation"])

    def surprise_under(trial: Tensor) -> Tensor:
        return best_temperature(judge.preferences_under(trial, q, held_out), held_out)[0]

    whole = surprise_under(images)
    if not clearly_above(chance_surprise(held_out) - whole, held_out, least):
        return Analogy(False, {}, {})

    def matters(feature: int, instead: int) -> bool:
        trial = images.clone()
        trial[0, feature] = instead
        return clearly_above(surprise_under(trial) - whole, held_out, least)

    *kinds, zero, one = images[0].tolist()
    floor = grid.fixed_kinds[0]
    return Analogy(
        True,
        {
            kind: image
            for kind, image in enumerate(kinds)
            if (kind not in grid.fixed_kinds or image != kind)
            and matters(kind, floor if image == kind else kind)
        },
        {
            value: image
            for value, image in enumerate((zero, one))
            if image != value and matters(len(kinds) + value, value)
        },
    )
