"""A sweep's estimates, gathered from its trials' summaries."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

from sonder.cooperation.config import CooperationConfig
from sonder.experiments.cells import SweepConfig
from sonder.experiments.planner import Planned
from sonder.experiments.trials import Command
from sonder.runs.folder import RunFolder
from sonder.runs.rewards import Table, pooled_rewards, seed_table
from sonder.runs.samples import Samples, estimates_of, metric_samples, pooled
from sonder.training.stored import read_summary

CHECKSUMS = {"train": "weights_sha256", "cooperate": "tables_sha256"}

CellResult = dict[str, Any]
"""`label`, `choices`, `trials` (folders), `seeds`, `checksums`, and `metrics` over those seeds."""


def gather(folder: RunFolder, config: SweepConfig, planned: Sequence[Planned]) -> list[CellResult]:
    """One result for each cell. Seeds whose trial failed are left out."""
    results = []
    for cell, group in groupby(planned, key=lambda each: each.cell):
        runs = [run for each in group if (run := RunFolder(each.trial.path(folder))).finished]
        held: dict[int, tuple[Samples, int]] = {}
        checksums: dict[int, str] = {}
        rewards: dict[int, Table] = {}
        for run in runs:
            summary = read_summary(run) if config.trial_command == "train" else run.summary()
            samples, inferred = _samples(run, summary, config.trial_command), _inferred(summary)
            for place, seed in enumerate(summary["seeds"]):
                if seed in config.seed_range and seed not in held:
                    held[seed] = samples, place
                    rewards[seed] = seed_table(inferred, place)
                    checksums[seed] = summary[CHECKSUMS[config.trial_command]][place]
        seeds = sorted(held)
        results.append(
            {
                "label": cell.label,
                "choices": cell.choices,
                "trials": [run.path.relative_to(folder.path).as_posix() for run in runs],
                "seeds": seeds,
                "checksums": [checksums[seed] for seed in seeds],
                "metrics": estimates_of(pooled(held[seed] for seed in seeds))
                | pooled_rewards([rewards[seed] for seed in seeds]),
            }
        )
    return results


def _samples(run: RunFolder, summary: dict[str, Any], command: Command) -> Samples:
    if command == "cooperate":
        return metric_samples(summary, CooperationConfig.read(run).scored_per_seed)
    return metric_samples(summary, summary["episodes"])


def _inferred(summary: dict[str, Any]) -> dict[str, Any]:
    agents = summary.get("inferred_rewards", {})
    return {
        f"inferred/{a}/{event}": r for a, events in agents.items() for event, r in events.items()
    }
