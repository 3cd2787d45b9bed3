"""The page that compares a sweep's results."""

import textwrap
from collections.abc import Mapping, Sequence

from sonder.pages.html import render_page
from sonder.pages.plots import COLOURS, drawing, inline_image
from sonder.sweeping.results import CellResult, headline_names, metric_names, table

MOST_DRAWN = 60
MOST_SEEDS_DRAWN = 30


def render_report(name: str, cells: Sequence[CellResult], failed: Mapping[str, str]) -> str:
    headlines = headline_names(cells)
    others = [metric for metric in metric_names(cells) if metric not in headlines]
    having = {metric: [cell for cell in cells if metric in cell["metrics"]] for metric in headlines}
    return render_page(
        __package__,
        "sweep.html",
        name=name,
        failed=failed,
        choices=len(cells[0]["choices"]),
        headline=table(cells, headlines),
        others=table(cells, others) if others else None,
        pictures={m: _picture(m, some) for m, some in having.items() if len(some) <= MOST_DRAWN},
    )


def _picture(metric: str, cells: Sequence[CellResult]) -> str:
    """Each cell's mean and interval, over its seeds as dots. A method keeps its colour."""
    methods = sorted({cell["choices"]["method"] for cell in cells})
    labels = [textwrap.fill(cell["label"], 24, break_on_hyphens=False) for cell in cells]
    lines = max(label.count("\n") + 1 for label in labels)
    with drawing(3.8, 0.8 + (0.1 + 0.15 * lines) * len(cells)) as picture:
        axes = picture.subplots()
        for row, cell in enumerate(cells):
            value = cell["metrics"][metric]
            colour = COLOURS[methods.index(cell["choices"]["method"]) % len(COLOURS)]
            seeds = [each for each in value["per_seed"] if each is not None]
            if len(seeds) <= MOST_SEEDS_DRAWN:
                axes.plot(seeds, [row] * len(seeds), ".", color=colour, alpha=0.4)
            if value["low"] is not None:
                axes.hlines(row, value["low"], value["high"], color=colour, linewidth=1)
            axes.plot(value["mean"], row, "D", color=colour, markersize=5)
        axes.set_yticks(range(len(cells)), labels)
        axes.set(ylim=(len(cells) - 0.5, -0.5), xlabel=metric)
        return inline_image(picture)
