"""The report's section on who trusted whom, and where."""

from typing import Any

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize, to_rgb
from matplotlib.figure import Figure

from sonder.cooperation.results import Arrays
from sonder.reports.charts import Picture, drawing
from sonder.reports.colours import COLOURS
from sonder.reports.cooperation.charts import FLOOR, WIDTH, draw_maze, maze_height
from sonder.reports.cooperation.tables import named
from sonder.tables import Table
from sonder_envs.mazes.maze import Maze

# From the palette's vermilion, for left out, to its blue, for trusted.
WEIGHTS = ScalarMappable(
    Normalize(0, 1), LinearSegmentedColormap.from_list("", [COLOURS[1], "#d9d9d9", COLOURS[0]])
)
GROUPS_LISTED = 16


def trust_section(arrays: Arrays, maze: Maze | None) -> dict[str, Any] | None:
    """Without a maze, places are given as the states' numbers."""
    if "trust_camp" not in arrays:
        return None
    camp, task, changed = arrays["trust_camp"], arrays["trust_task"], arrays["trust_changed"]
    judges = named("agent", np.flatnonzero(camp == 0))
    pictures, places = {}, []
    if is_divided := camp.any() or task.any():
        pictures["Who trusted whom"] = _matrices(arrays["trust_weight"], task)
    for number, weight in list(enumerate(arrays["trust_zones"]))[1:]:
        peers = named("agent", np.flatnonzero(camp == number))
        if maze:
            title = f"Where {judges} trusted {peers}"
            pictures[title] = _map(maze, arrays["blocked"], weight, title)
        else:
            states = named("state", np.flatnonzero(weight == 0))
            places.append(f"For {judges}, the moves of {peers} were left out in {states}.")
    if maze and changed.any():
        title = f"Where {judges} forgot older moves"
        pictures[title] = _map(maze, arrays["blocked"], changed, title)
    if not changed.any():
        places.append("No older moves were forgotten.")
    else:
        where = "the marked cells" if maze else named("state", np.flatnonzero(changed))
        places.append(
            f"The world seemed to change in {where}. A run of bad luck can look the same."
        )
    groups = sorted({*zip(camp.tolist(), task.tolist(), strict=True)})
    rows = [
        [
            named("agent", np.flatnonzero(among))
            for among in ((camp == c) & (task == t), camp == c, task == t)
        ]
        for c, t in groups[:GROUPS_LISTED]
    ]
    headers = ["Who", "Same dynamics as", "Same rewards as"]
    return {
        "groups": is_divided and Table(headers, rows, 3, "who trusted whom"),
        "unlisted": len(groups) - len(rows),
        "places": places,
        "pictures": [Picture(title, chart, title) for title, chart in pictures.items()],
    }


def _matrices(weight: np.ndarray, task: np.ndarray) -> Figure:
    with drawing(WIDTH, 2.5) as figure:
        panels = figure.subplots(1, 2, sharey=True)
        for axes, title, values in zip(
            panels, ("Moves", "Rewards"), (weight, task[:, None] == task), strict=True
        ):
            axes.imshow(WEIGHTS.to_rgba(values.astype(float)))
            axes.set(title=title, xlabel="of agent")
            for axis in (axes.xaxis, axes.yaxis):
                axis.get_major_locator().set_params(integer=True, nbins=8)
        panels[0].set_ylabel("trusted by agent")
        figure.colorbar(WEIGHTS, ax=panels, label="weight", shrink=0.8)
    return figure


def _map(maze: Maze, blocked: np.ndarray, values: np.ndarray, title: str) -> Figure:
    """Weights on their scale, or marks; white where there is none."""
    with drawing(WIDTH, maze_height(maze) + 0.3) as figure:
        axes = figure.subplots()
        axes.set_title(title, wrap=True)
        floor = np.tile(to_rgb(FLOOR), (maze.states, 1))
        if values.dtype == bool:
            floor[values] = to_rgb(COLOURS[2])
        else:
            known = ~np.isnan(values)
            floor[known] = WEIGHTS.to_rgba(values[known])[:, :3]
            figure.colorbar(WEIGHTS, cax=axes.inset_axes((1.02, 0, 0.03, 1)), label="weight")
        draw_maze(axes, maze, blocked, floor)
    return figure
