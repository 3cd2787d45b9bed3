"""A sweep's figures, gathered from its trials' summaries: as a table, a CSV and HParams."""

import csv
import io
import shutil
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from sonder.runs.figures import Figure, figure, format_figure
from sonder.runs.folder import RunFolder
from sonder.sweeping.config import SweepConfig, as_text
from sonder.sweeping.planning import Planned
from sonder.sweeping.trials import safe_name

CHECKSUMS = {"train": "weights_sha256", "cooperate": "tables_sha256"}
HEADLINES = {"win": 2, "door": 2, "harm": 2, "test_steps": 1, "excess_steps": 1, "steps_saved": 1}

CellResult = dict[str, Any]
"""`label`, `choices`, `trials` (folders), `seeds`, `checksums`, and `metrics` over those seeds."""


def gather(folder: RunFolder, config: SweepConfig, planned: Sequence[Planned]) -> list[CellResult]:
    """One result for each cell. Seeds whose trial failed are left out."""
    results = []
    for cell, group in groupby(planned, key=lambda each: each.cell):
        runs = [run for each in group if (run := RunFolder(each.trial.path(folder))).finished]
        values: dict[str, dict[int, float | None]] = {}
        checksums: dict[int, str] = {}
        for summary in (run.summary() for run in runs):
            for index, seed in enumerate(summary["seeds"]):
                if seed in config.seed_range and seed not in checksums:
                    checksums[seed] = summary[CHECKSUMS[config.trial_command]][index]
                    for name, value in _figures(summary):
                        if value["per_seed"][index] is not None:
                            values.setdefault(name, {})[seed] = value["per_seed"][index]
        seeds = sorted(checksums)
        results.append(
            {
                "label": cell.label,
                "choices": cell.choices,
                "trials": [run.path.relative_to(folder.path).as_posix() for run in runs],
                "seeds": seeds,
                "checksums": [checksums[seed] for seed in seeds],
                "metrics": {name: figure(map(each.get, seeds)) for name, each in values.items()},
            }
        )
    return results


def _figures(summary: dict[str, Any]) -> Iterator[tuple[str, Figure]]:
    yield from summary["metrics"].items()
    for agent, events in summary.get("inferred_rewards", {}).items():
        for event, value in events.items():
            yield f"inferred/{agent}/{event}", value


def metric_names(cells: Iterable[CellResult]) -> list[str]:
    return list(dict.fromkeys(name for cell in cells for name in cell["metrics"]))


def headline_names(cells: Iterable[CellResult]) -> list[str]:
    names = metric_names(cells)
    return [name for name in HEADLINES if name in names] or names[:3]


def table(cells: Sequence[CellResult], names: Sequence[str]) -> tuple[list[str], list[list[str]]]:
    """The headers, and a row for each cell."""

    def shown(cell: CellResult, name: str) -> str:
        value = cell["metrics"].get(name)
        return format_figure(value, HEADLINES.get(name, 2)) if value else ""

    rows = [
        [
            *map(as_text, cell["choices"].values()),
            str(len(cell["seeds"])),
            *(shown(cell, name) for name in names),
        ]
        for cell in cells
    ]
    return [*cells[0]["choices"], "seeds", *names], rows


def as_csv(cells: Sequence[CellResult]) -> str:
    """A row for each seed of each cell. A figure that has a parameter's name gets a prefix."""
    text, names = io.StringIO(), metric_names(cells)
    writer = csv.writer(text)
    keys = cells[0]["choices"]
    columns = [f"result/{name}" if name in keys else name for name in names]
    writer.writerow(map(_inert, [*keys, "seed", *columns, "sha256"]))
    for cell in cells:
        choices, metrics = [_inert(value) for value in cell["choices"].values()], cell["metrics"]
        for index, (seed, checksum) in enumerate(
            zip(cell["seeds"], cell["checksums"], strict=True)
        ):
            values = [metrics[name]["per_seed"][index] if name in metrics else "" for name in names]
            writer.writerow([*choices, seed, *values, checksum])
    return text.getvalue()


def _inert(value: Any) -> str:
    """A spreadsheet would run text that starts as a formula does."""
    formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if formula else as_text(value)


def write_hparams(folder: Path, cells: Sequence[CellResult]) -> None:
    """A TensorBoard run for each cell, with its choices and the means of its figures."""
    from tensorboard.plugins.hparams.summary_v2 import hparams_pb

    from sonder_cluster.events import EventWriter

    shutil.rmtree(folder, ignore_errors=True)
    for number, cell in enumerate(cells, start=1):
        choices = {
            key: value if isinstance(value, int | float) else as_text(value)
            for key, value in cell["choices"].items()
        }
        with EventWriter(folder / f"{number}_{safe_name(cell['label'])}") as writer:
            writer.summary(0, hparams_pb(choices, trial_id=cell["label"]))
            writer.scalars(0, {f"result/{name}": v["mean"] for name, v in cell["metrics"].items()})
