"""The turns and mirror images of a centred view, from which one transition teaches eight."""

from typing import NamedTuple

import numpy as np

from sonder_envs.arrays import Array
from sonder_envs.spec import EnvSpec, Grid


class Symmetries(NamedTuple):
    """The first changes nothing."""

    entries: Array
    """[symmetries, entries]: where each entry of the turned view comes from."""
    actions: Array
    """[symmetries, actions]: what each action becomes."""


def symmetries_of(task: EnvSpec) -> Symmetries:
    """A view that comes with positions is of one fixed map, whose turned copies teach nothing."""
    grid = task.observation
    entries, actions = [np.arange(grid.entries)], [list(range(task.actions))]
    if isinstance(grid, Grid) and not grid.positions and grid.rows == grid.columns:
        cells = np.arange(grid.cells).reshape(grid.rows, grid.columns)
        ahead = [grid.centre + y * grid.columns + x for x, y in grid.steps]
        images = [np.rot90(each, turns).ravel() for each in (cells, cells.T) for turns in range(4)]
        for image in images[1:]:
            if set(led := image.argsort()[ahead].tolist()) == set(ahead):
                entries.append(np.append(image, entries[0][grid.cells :]))
                actions.append(
                    [a if to == ahead[a] else ahead.index(to) for a, to in enumerate(led)]
                )
    return Symmetries(np.array(entries), np.array(actions))
