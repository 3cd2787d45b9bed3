"""Differences from a baseline, with 95% intervals."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from sonder.reports.training.groups import GameRuns, RunGroup
from sonder.runs.estimates import RATES, Estimate, difference
from sonder.runs.metrics import better
from sonder.tables import Mark

DEFAULT_BASELINE = "selfish"


class Comparison(NamedTuple):
    group: RunGroup
    baseline: RunGroup
    differences: dict[str, Estimate]


def compare(group: RunGroup, baseline: RunGroup) -> Comparison:
    """Equal seeds play the same evaluation episodes, so they are compared in pairs."""
    differences = {
        name: difference(value, baseline.samples[name], paired=group.seeds == baseline.seeds)
        for name, value in group.samples.items()
        if name in baseline.samples
    }
    return Comparison(group, baseline, differences)


def baselines_in(game: GameRuns, baseline: str | Path) -> list[RunGroup]:
    """A path names a run. A word names a method, or a row by its label."""
    if isinstance(baseline, Path):
        return [g for g in game.groups if any(run.path.samefile(baseline) for run in g.runs)]
    by_method = [group for group in game.groups if group.method == baseline]
    by_label = [group for group in game.groups if group.label == baseline]
    return by_label if by_label and len(by_method) in (0, len(game.groups)) else by_method


def comparisons(game: GameRuns, baseline: str | Path) -> list[Comparison]:
    """Where several groups could be the baseline, each meets the one that is most like it."""
    candidates = baselines_in(game, baseline)
    return [
        compare(group, _nearest(group, candidates))
        for group in game.groups
        if candidates and group not in candidates
    ]


def verdict(name: str, change: Estimate) -> Mark:
    """`good` or `bad` where a rate's interval leaves out zero, and otherwise empty."""
    low, high = change["low"], change["high"]
    if name not in RATES or not better(name) or low is None or high is None or low <= 0 <= high:
        return ""
    return "good" if (low < 0) == (better(name) < 0) else "bad"


def _nearest(group: RunGroup, candidates: Sequence[RunGroup]) -> RunGroup:
    def distance(other: RunGroup) -> tuple[int, bool]:
        unlike = sum(value != other.settings.get(key) for key, value in group.settings.items())
        return unlike, group.seeds != other.seeds

    return min(candidates, key=distance)
