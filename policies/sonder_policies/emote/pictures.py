"""The other agent's view beside its empathetic state."""

import numpy as np
import torch

from sonder_envs.arrays import Array
from sonder_envs.spec import Grid
from sonder_policies.emote.imagining import ImaginationObserver
from sonder_policies.imagination.base import Imagination
from sonder_policies.interfaces import Observer
from sonder_policies.problem import Problem

VIEWS = 4
GAP = 8


def split_state(grid: Grid, features: Array) -> tuple[Array, float]:
    """An imagined state's features as [rows, columns, kinds], and its status."""
    end = grid.cells * len(grid.kinds)
    status = float(features[end + 1]) if grid.flags else 0.0
    return features[:end].reshape(grid.rows, grid.columns, -1), status


def telling_views(grid: Grid, observations: Array, count: int) -> Array:
    """From observations [rows, entries], some with many kinds in view, of each status in turn."""
    views = np.unique(observations, axis=0)
    variety = np.sum([(views[:, : grid.cells] == k).any(1) for k in range(len(grid.kinds))], axis=0)
    views = views[np.lexsort((np.random.default_rng(0).random(len(views)), -variety))]
    status = views[:, grid.status] if grid.flags else np.zeros(len(views))
    rank = np.where(status == 0, np.cumsum(status == 0), np.cumsum(status != 0))
    return views[np.lexsort((status, rank))[:count]]


@torch.no_grad()
def view_pairs(
    problem: Problem, imagination: Imagination, views: Array
) -> list[tuple[Array, Array]]:
    """Each view and the first seed's image of it, as RGB; the learner stands in the image."""
    task = problem.task
    observation = torch.from_numpy(np.tile(views, (imagination.settings.seeds, 1, 1)))

    def draw(seat: int, features: torch.Tensor) -> Array:
        return problem.draw_view(seat, *split_state(task.grid, features.numpy()))

    seen, imagined = imagination.encode(observation)[0], imagination.imagine(observation)[0]
    return [
        (draw(imagination.seat, view), draw(task.learner, image))
        for view, image in zip(seen, imagined, strict=True)
    ]


def empathetic_pictures(problem: Problem, observer: Observer | None) -> dict[str, Array]:
    """For TensorBoard: each other agent's views above the first seed's images of them."""
    if not isinstance(observer, ImaginationObserver):
        return {}
    emote, pictures = observer.emote, {}
    for name, imagination, replay in zip(emote.names, emote, observer.decisions, strict=True):
        decisions = replay.everything()
        seen = decisions["observation"][0, decisions["valid"][0]].numpy()
        if problem.can_draw and imagination.imagines and len(seen):
            views = telling_views(problem.task.grid, seen[::8], VIEWS)
            pairs = view_pairs(problem, imagination, views)
            margins = [(0, 0), (0, 0), (GAP, GAP), (GAP, GAP), (0, 0)]
            tiles: Array = np.pad(np.array(pairs), margins, constant_values=255)
            pictures[f"view_above_empathetic_state/{name}"] = np.hstack([*map(np.vstack, tiles)])
    return pictures
