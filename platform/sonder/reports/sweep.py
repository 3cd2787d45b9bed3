"""A sweep's results as tables, a page, a CSV file and TensorBoard's HParams."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any
from urllib.parse import quote

from tensorboard.plugins.hparams.summary_v2 import hparams_pb

from sonder.experiments.cells import SweepConfig
from sonder.experiments.results import CellResult
from sonder.experiments.trials import safe_name
from sonder.reports.charts import Picture, dot_plot
from sonder.reports.colours import colour_of
from sonder.reports.html import Page, render_page
from sonder.reports.settings import fixed_settings
from sonder.runs.columns import column, mark_best
from sonder.runs.metrics import better, metric_note
from sonder.tables import Cell, Table
from sonder.text import as_text
from sonder_cluster.tensorboard import EventWriter

MOST_DRAWN = 60
MOST_PLACES_SUMMED_UP = 6
MOST_METRICS_SUMMED_UP = 2


def render_report(
    config: SweepConfig, cells: Sequence[CellResult], failed: Mapping[str, str]
) -> Page:
    headlines = _headlines(cells)
    others = [metric for metric in _metrics(cells) if metric not in headlines]
    trials = [
        [cell["label"], Cell(Path(trial).name, link=f"{quote(trial)}/")]
        for cell in cells
        for trial in cell["trials"]
    ]
    chosen, every = fixed_settings(config)
    page = render_page(
        "sweep.html",
        name=config.name,
        answers=list(_answers(cells, headlines)),
        failed=Table(["Trial", "Reason"], list(failed.items()), 2),
        headline=results(cells, headlines, f"{config.name}: results"),
        others=results(cells, others, f"{config.name}: other figures") if others else None,
        pictures=list(_pictures(config.name, cells[:MOST_DRAWN], headlines)),
        drawn=MOST_DRAWN,
        chosen=chosen,
        every=every,
        trials=Table(["Combination", "Folder"], trials, 2),
    )
    page.overflow = (
        picture
        for first in range(MOST_DRAWN, len(cells), MOST_DRAWN or 1)
        for picture in _pictures(config.name, cells[first : first + MOST_DRAWN], headlines, first)
    )
    return page


def results(cells: Sequence[CellResult], names: Sequence[str] = (), title: str = "") -> Table:
    """Of these metrics, or else of all. Rows compete only within their game or scenario."""
    names, rows = names or _metrics(cells), []
    for rivals in _by_place(cells).values():
        columns = [_marked(rivals, name)[0] for name in names]
        for cell, *figures in zip(rivals, *columns, strict=True):
            choices = (Cell(as_text(value), value) for value in cell["choices"].values())
            rows.append([*choices, len(cell["seeds"]), *figures])
    keys = list(cells[0]["choices"])
    return Table([*keys, "seeds", *names], rows, len(keys), title, metric_note(names))


def brief_results(cells: Sequence[CellResult], most: int) -> Table:
    """One column of words wraps better than several in a narrow terminal."""
    whole = results(cells, _headlines(cells))
    pairs = zip(cells[:most], whole.rows, strict=False)
    rows = [[cell["label"], *row[whole.text_columns :]] for cell, row in pairs]
    return Table(["", *whole.headers[whole.text_columns :]], rows)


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
    return [name for name in names if better(name)] or names[:3]


def _by_place(cells: Sequence[CellResult]) -> dict[str, list[CellResult]]:
    """A sweep lists the cells of one game or scenario together."""
    places = groupby(cells, lambda cell: next(iter(cell["choices"].values())))
    return {place: list(rivals) for place, rivals in places}


def _marked(rivals: Sequence[CellResult], metric: str) -> tuple[list[Cell], list[int]]:
    figures = column([cell["metrics"].get(metric) for cell in rivals], metric)
    return figures, mark_best(figures, metric)


def _answers(cells: Sequence[CellResult], metrics: Sequence[str]) -> Iterator[str]:
    """Which row leads, and whether the seeds can tell."""
    for place, rivals in list(_by_place(cells).items())[:MOST_PLACES_SUMMED_UP]:
        ranked = [(name, *_marked(rivals, name)) for name in metrics]
        for name, figures, best in [each for each in ranked if each[2]][:MOST_METRICS_SUMMED_UP]:
            label = rivals[best[0]]["label"].removeprefix(f"{place} ")
            tied = f", tied with {len(best) - 1} more" * (len(best) > 1)
            rest = [each.value for n, each in enumerate(figures) if each.value and n not in best]
            yield (
                f"In {place}, {label} has the {'highest' if better(name) > 0 else 'lowest'} {name}"
                f"{tied}: {figures[best[0]]}. {_doubt(figures[best[0]].value, rest)}"
            )


def _doubt(best: Any, rest: Sequence[Any]) -> str:
    if any(each["low"] is None for each in (best, *rest)):
        return "One seed gives no interval, so that may be luck."
    if close := sum(best["low"] <= each["high"] and each["low"] <= best["high"] for each in rest):
        return f"Its interval overlaps that of {close} other row{'s' * (close > 1)}."
    return "Its interval overlaps no other."


def _pictures(
    name: str, cells: Sequence[CellResult], metrics: Sequence[str], first: int = 0
) -> Iterator[Picture]:
    for metric in metrics:
        rows = [
            (cell["label"], cell["metrics"][metric], colour_of(cell["choices"]["method"]))
            for cell in cells
            if metric in cell["metrics"]
        ]
        if rows:
            file = f"{name}-{metric}" + f"-from-row-{first + 1}" * bool(first)
            yield Picture(file, dot_plot(rows, metric), f"{metric} for each combination")
