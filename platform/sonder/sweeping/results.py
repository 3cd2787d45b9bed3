"""A sweep's figures, gathered from its trials' summaries: as a table, a CSV and HParams."""

import csv
import io
import shutil
from collections.abc import Iterable, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from sonder.cooperation.config import saved_config
from sonder.runs.figures import format_figure
from sonder.runs.folder import RunFolder
from sonder.runs.samples import Samples, figures_of, metric_samples, pooled, samples_of
from sonder.sweeping.config import SweepConfig, as_text
from sonder.sweeping.planning import Planned
from sonder.sweeping.trials import Command, safe_name

CHECKSUMS = {"train": "weights_sha256", "cooperate": "tables_sha256"}
HEADLINES = {"win": 2, "door": 2, "harm": 2, "test_steps": 1, "excess_steps": 1, "steps_saved": 1}

CellResult = dict[str, Any]
"""`label`, `choices`, `trials` (folders), `seeds`, `checksums`, and `metrics` over those seeds."""


def gather(folder: RunFolder, config: SweepConfig, planned: Sequence[Planned]) -> list[CellResult]:
    """One result for each cell. Seeds whose trial failed are left out."""
    results = []
    for cell, group in groupby(planned, key=lambda each: each.cell):
        runs = [run for each in group if (run := RunFolder(each.trial.path(folder))).finished]
        held: dict[int, tuple[Samples, int]] = {}
        checksums: dict[int, str] = {}
        for run in runs:
            summary = run.summary()
            samples = _samples(run, summary, config.trial_command)
            for place, seed in enumerate(summary["seeds"]):
                if seed in config.seed_range and seed not in held:
                    held[seed] = samples, place
                    checksums[seed] = summary[CHECKSUMS[config.trial_command]][place]
        seeds = sorted(held)
        results.append(
            {
                "label": cell.label,
                "choices": cell.choices,
                "trials": [run.path.relative_to(folder.path).as_posix() for run in runs],
                "seeds": seeds,
                "checksums": [checksums[seed] for seed in seeds],
                "metrics": figures_of(pooled(held[seed] for seed in seeds)),
            }
        )
    return results


def _samples(run: RunFolder, summary: dict[str, Any], command: Command) -> Samples:
    episodes = summary["episodes"] if command == "train" else saved_config(run).scored_per_seed
    samples = metric_samples(summary, episodes)
    for agent, events in summary.get("inferred_rewards", {}).items():
        inferred = samples_of(events, prefix=f"inferred/{agent}/")
        samples |= {sample.metric: sample for sample in inferred.values()}
    return samples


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
            # TensorBoard averages runs of one id. With none, each run's path names its row.
            writer.summary(0, hparams_pb(choices, trial_id=""))
            writer.scalars(0, {f"result/{name}": v["mean"] for name, v in cell["metrics"].items()})
