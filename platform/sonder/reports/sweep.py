"""A sweep's results as tables, a page, a CSV file and TensorBoard's HParams."""

import shutil
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path

from tensorboard.plugins.hparams.summary_v2 import hparams_pb

from sonder.experiments.results import CellResult
from sonder.experiments.trials import safe_name
from sonder.reports.charts import COLOURS, draw_interval, drawing, inline_image
from sonder.reports.html import render_page
from sonder.reports.tables import Table
from sonder.runs.estimates import format_estimate
from sonder.text import as_text
from sonder_cluster.tensorboard import EventWriter

# With the decimals to show.
HEADLINES = {"win": 2, "door": 2, "harm": 2, "test_steps": 1, "excess_steps": 1, "steps_saved": 1}
HEADLINES |= {"test_return": 2, "return_gained": 2}
MOST_DRAWN = 60
MOST_SEEDS_DRAWN = 30


def render_report(name: str, cells: Sequence[CellResult], failed: Mapping[str, str]) -> str:
    headlines = _headlines(cells)
    others = [metric for metric in _metrics(cells) if metric not in headlines]
    having = {metric: [cell for cell in cells if metric in cell["metrics"]] for metric in headlines}
    return render_page(
        "sweep.html",
        name=name,
        failed=Table(["Trial", "Reason"], list(failed.items()), 2),
        headline=_results(cells, headlines),
        others=_results(cells, others) if others else None,
        pictures={m: _picture(m, some) for m, some in having.items() if len(some) <= MOST_DRAWN},
    )


def brief_results(cells: Sequence[CellResult], most: int) -> Table:
    """One column of words wraps better than several in a narrow terminal."""
    headers, rows, choices = _results(cells[:most], _headlines(cells))
    labelled = [[cell["label"], *row[choices:]] for cell, row in zip(cells, rows, strict=False)]
    return Table(["", *headers[choices:]], labelled)


def every_seed(cells: Sequence[CellResult]) -> Table:
    """A row for each seed of each cell. A figure that has a parameter's name gets a prefix."""
    names, keys, rows = _metrics(cells), cells[0]["choices"], []
    for cell in cells:
        blank = {"per_seed": [None] * len(cell["seeds"])}
        values = [cell["metrics"].get(name, blank)["per_seed"] for name in names]
        seeds = zip(cell["seeds"], *values, cell["checksums"], strict=True)
        rows += [[*cell["choices"].values(), *seed] for seed in seeds]
    columns = [f"result/{name}" if name in keys else name for name in names]
    return Table([*keys, "seed", *columns, "sha256"], rows)


def write_hparams(folder: Path, cells: Sequence[CellResult]) -> None:
    """A TensorBoard run for each cell, with its choices and the means of its figures."""
    shutil.rmtree(folder, ignore_errors=True)
    for number, cell in enumerate(cells, start=1):
        choices = {
            key: value if isinstance(value, int | float) else as_text(value)
            for key, value in cell["choices"].items()
        }
        with EventWriter(folder / f"{number}_{safe_name(cell['label'])}") as writer:
            # TensorBoard averages runs of one id. With none, each run's path names its row.
            writer.summary(0, hparams_pb(choices, trial_id=""))
            writer.scalars(0, {f"result/{name}": v["mean"] for name, v in cell["metrics"].items()})


def _metrics(cells: Sequence[CellResult]) -> list[str]:
    return list(dict.fromkeys(name for cell in cells for name in cell["metrics"]))


def _headlines(cells: Sequence[CellResult]) -> list[str]:
    names = _metrics(cells)
    returns = [name for name in names if name.startswith("return/")]
    return [name for name in HEADLINES if name in names] + returns or names[:3]


def _results(cells: Sequence[CellResult], names: Sequence[str]) -> Table:
    rows = [
        [
            *map(as_text, cell["choices"].values()),
            str(len(cell["seeds"])),
            *(format_estimate(cell["metrics"].get(name), HEADLINES.get(name, 2)) for name in names),
        ]
        for cell in cells
    ]
    return Table([*cells[0]["choices"], "seeds", *names], rows, len(cells[0]["choices"]))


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
            draw_interval(axes, row, value, colour, marker="D")
        axes.set_yticks(range(len(cells)), labels)
        axes.set(ylim=(len(cells) - 0.5, -0.5), xlabel=metric)
        return inline_image(picture)
