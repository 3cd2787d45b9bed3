"""The parts of an analogy that matter on held-out moves."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from sonder_envs.spec import Grid
from sonder_policies.data.batches import Batch
from sonder_policies.equations import among_legal, chance_surprise
from sonder_policies.explain.prediction import FEWEST_MOVES, clearly_above
from sonder_policies.imagination.base import Imagination
from sonder_policies.imagination.cell_maps import HardCellMap
from sonder_policies.imagination.search import SearchedAnalogy, best_temperature
from sonder_policies.layers import QNetwork
from sonder_policies.values.events import kinds_ahead

MAP_ROWS = 4096
# By this much, the chance of stepping on a kind may differ from what its image predicts.
LEEWAY = 0.12


class Analogy(NamedTuple):
    fits: bool
    """Whether it predicts held-out moves better than chance. If not, it claims nothing."""
    kinds: dict[int, int]
    """The image of each kind that matters. A kind may be its own: both agents treat it alike."""
    status: dict[int, int]
    """The values of the status that it changes."""
    refuted: tuple[int, ...] = ()
    """The kinds that would matter, but whose images the moves contradict."""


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

    preferences = judge.preferences_under(images, q, held_out)
    whole, sharpness = best_temperature(preferences, held_out)
    if not clearly_above(chance_surprise(held_out["legal"]) - whole, held_out, least):
        return Analogy(False, {}, {})

    def matters(feature: int, instead: int) -> bool:
        trial = images.clone()
        trial[0, feature] = instead
        return clearly_above(surprise_under(trial) - whole, held_out, least)

    *kinds, zero, one = images[0].tolist()
    floor = grid.fixed_kinds[0]
    claimed = {
        kind: image
        for kind, image in enumerate(kinds)
        if (kind not in grid.fixed_kinds or image != kind)
        and matters(kind, floor if image == kind else kind)
    }
    chances = among_legal(preferences * sharpness, held_out["legal"]).softmax(-1)
    refuted = _refuted(grid, claimed, chances, held_out)
    status = {
        value: image
        for value, image in enumerate((zero, one))
        if image != value and matters(len(kinds) + value, value)
    }
    return Analogy(True, {k: v for k, v in claimed.items() if k not in refuted}, status, refuted)


def _refuted(grid: Grid, claimed: dict[int, int], chances: Tensor, moves: Batch) -> tuple[int, ...]:
    """The best image among the learner's few kinds can still be a wrong one. So with each kind next
    to the agent, how often it steps there is set beside how often the analogy says.

    It may step on what it seeks more surely than the learner does, but then on all such alike.
    """
    ahead = torch.from_numpy(kinds_ahead(grid, moves["observation"].numpy()))
    taken = one_hot(moves["action"].long(), chances.shape[-1])
    excess = {}
    for kind in claimed:
        leads = (ahead == kind) & moves["legal"]
        near = leads.any(-1)
        if near.sum() >= FEWEST_MOVES:
            rows = {"source": moves["source"][near]}
            excess[kind] = ((taken - chances) * leads).sum(-1)[near][None], rows
    floor = grid.fixed_kinds[0]
    keenest = max((float(excess[k][0].mean()) for k in excess if claimed[k] != floor), default=0)

    def is_refuted(kind: int, more: Tensor, rows: Batch) -> bool:
        if claimed[kind] != floor:
            return clearly_above(max(keenest, 0) - more, rows, LEEWAY)
        return clearly_above(more, rows, LEEWAY) or clearly_above(-more, rows, LEEWAY)

    return tuple(kind for kind, each in excess.items() if is_refuted(kind, *each))
