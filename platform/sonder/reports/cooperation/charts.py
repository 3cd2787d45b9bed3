"""The report's pictures: steps around the share, Q-fields, and whose knowledge each state took."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize, to_rgb
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from sonder.cooperation.results import Arrays, mean_of_active
from sonder.reports.charts import drawing, label_log_axis
from sonder.reports.colours import COLOURS, INK
from sonder_cluster.tabular.script import ALONE, SHARED
from sonder_envs.mazes.maze import OFFSETS, Maze

WIDTH = 5.0
# The floor is not `PAPER`, since a map stays light on a dark page.
WALL, BLOCKED, FLOOR = "#3c424d", "#a08b6f", "#fefefe"
# Beyond this many cells a side, an arrow is too small to read and a cell is coloured instead.
ARROWS_UP_TO = 48
AGENT_LINES = 6
# Viridis without its palest yellow, in which an arrow on white is hard to see.
VALUE_COLOURS = ListedColormap(colormaps["viridis"](np.linspace(0, 0.9, 256)))


def curves_around_share(arrays: Arrays, sound: list[int], start: int, title: str) -> Figure:
    """Training from each agent's own start, then the test from `start`, in both arms.

    A maze has steps, on a logarithmic axis, and another environment has returns.
    """
    in_maze = "optimal_steps" in arrays
    kind = "steps" if in_maze else "return"
    training, test = arrays[f"training_{kind}"], arrays[f"test_{kind}"][:, :, start]
    names = [f"agent {agent}" for agent in range(training.shape[1])]
    if len(names) > AGENT_LINES:
        training = np.stack([mean_of_active(arm[sound]) for arm in training])[:, None]
        test, names = test[:, sound].mean(axis=1, keepdims=True), [f"mean of {len(sound)} agents"]
    with drawing(WIDTH, 3.4) as figure:
        # The test is short beside the training, and it is the part that matters.
        before, after = figure.subplots(1, 2, sharey=True, width_ratios=(3, 2))
        for axes, steps, first in ((before, training, -training.shape[-1]), (after, test, 0)):
            trials = first + np.arange(steps.shape[-1])
            for agent in range(len(names)):
                for arm, style in ((ALONE, {"ls": "--", "lw": 1}), (SHARED, {"lw": 1.5})):
                    marker = "o" if len(trials) == 1 else None
                    curve = np.maximum(steps[arm, agent], 1 if in_maze else -np.inf)
                    axes.plot(trials, curve, color=COLOURS[agent], marker=marker, **style)
            axes.xaxis.get_major_locator().set_params(integer=True, nbins=5)
        before.set(ylabel=kind, xlabel="trial", title="Training")
        after.set(xlabel="trial", title=title)
        styles = [("-", 1.5, "sharing"), ("--", 1, "alone")]
        if in_maze:
            after.axhline(max(arrays["optimal_steps"][start], 1), color=INK, ls=":", lw=1)
            styles.append((":", 1, "optimum"))
            before.set_yscale("log")
            label_log_axis(before.yaxis)
        lines = [Line2D([], [], color=COLOURS[n], label=name) for n, name in enumerate(names)]
        lines += [
            Line2D([], [], color=INK, ls=style, lw=width, label=label)
            for style, width, label in styles
        ]
        figure.legend(handles=lines, loc="outside lower center", ncols=3)
    return figure


def value_range(*tables: np.ndarray) -> Normalize:
    """One colour scale for every Q-field of a report."""
    values = [table.max(axis=-1) for table in tables]
    return Normalize(min(each.min() for each in values), max(each.max() for each in values))


def q_field(
    maze: Maze, blocked: np.ndarray, table: np.ndarray, scale: Normalize, title: str
) -> Figure:
    """Each state's best action, coloured by its value. A state with no preference is empty."""
    known = np.ptp(table, axis=1) > 0
    values = table.max(axis=1)
    with drawing(WIDTH, maze_height(maze) + 0.3) as figure:
        axes = figure.subplots()
        axes.set_title(title)
        colours = ScalarMappable(scale, VALUE_COLOURS)
        floor = np.tile(to_rgb(FLOOR), (maze.states, 1))
        if max(maze.walls.shape) > ARROWS_UP_TO:
            floor[known] = colours.to_rgba(values[known])[:, :3]
        else:
            rows, columns = maze.cells[known & ~blocked].T
            down, right = np.array(OFFSETS)[table[known & ~blocked].argmax(axis=1)].T
            arrows: dict[str, Any] = {
                "angles": "xy",
                "units": "xy",
                "scale": 1.25,
                "width": 0.15,
                "pivot": "middle",
            }
            heads: dict[str, Any] = {"headwidth": 3.5, "headlength": 3, "headaxislength": 2.7}
            tint = colours.to_rgba(values[known & ~blocked])
            axes.quiver(columns, rows, right, down, color=tint, **arrows, **heads)
        draw_maze(axes, maze, blocked, floor)
        figure.colorbar(colours, cax=axes.inset_axes((1.02, 0, 0.03, 1)), label="best Q")
    return figure


def knowledge_map(maze: Maze, blocked: np.ndarray, sources: np.ndarray, agents: int) -> Figure:
    """Each state in the colour of its main source, the stronger the more that source leads."""
    groups = sources.shape[1]
    palette = np.array([to_rgb(colour) for colour in COLOURS])
    members = [[n for n in range(agents) if n * groups // agents == g] for g in range(groups)]
    # Groups differ in size, so each counts by the mean of its members.
    sources = sources / [len(each) for each in members]
    sources = sources / sources.sum(axis=1, keepdims=True).clip(1e-30)
    lead = np.clip((sources.max(axis=1) * groups - 1) / max(groups - 1, 1), 0, 1)[:, None]
    names = [f"agent {m[0]}" if len(m) == 1 else f"agents {m[0]} to {m[-1]}" for m in members]
    with drawing(WIDTH, maze_height(maze) + 0.5) as figure:
        floor = lead * palette[sources.argmax(axis=1)] + (1 - lead) * to_rgb(FLOOR)
        draw_maze(figure.subplots(), maze, blocked, floor)
        patches = [Patch(color=COLOURS[group], label=name) for group, name in enumerate(names)]
        figure.legend(handles=patches, loc="outside lower center", ncols=3)
    return figure


def maze_height(maze: Maze) -> float:
    rows, columns = maze.walls.shape
    return float(np.clip(0.85 * WIDTH * rows / columns, 1, WIDTH))


def draw_maze(axes: Axes, maze: Maze, blocked: np.ndarray, floor: np.ndarray) -> None:
    image = np.full((*maze.walls.shape, 3), to_rgb(WALL), np.float32)
    image[~maze.walls] = np.where(blocked[:, None], to_rgb(BLOCKED), floor)
    axes.imshow((255 * image).astype(np.uint8), zorder=0)
    size = np.clip(230 / max(maze.walls.shape), 5, 14)
    ring = FLOOR if max(maze.walls.shape) > ARROWS_UP_TO else "none"
    marks = ((maze.starts, "o", 0.9, ring), (maze.goals, "*", 1.4, "#ffd21f"))
    for cells, marker, scale, fill in marks:
        rows, columns = np.array(cells).T
        axes.plot(columns, rows, marker, ms=size * scale, mfc=fill, mec="black", mew=0.9)
    for door, cells in maze.doors.items():
        row, column = cells[len(cells) // 2]
        plate = {"boxstyle": "round,pad=0.12", "fc": FLOOR, "ec": BLOCKED, "lw": 1}
        axes.text(column, row, door, ha="center", va="center", color="black", size=8, bbox=plate)
    axes.set_axis_off()
