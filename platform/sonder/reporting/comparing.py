"""Differences from a baseline, with 95% intervals."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from sonder.reporting.arms import Arm, Group
from sonder.runs.figures import Figure, difference

DEFAULT_BASELINE = "selfish"
# The rates that the games report, and whether more is better.
RATES = {"win": True, "door": True, "harm": False}


class Comparison(NamedTuple):
    arm: Arm
    baseline: Arm
    differences: dict[str, Figure]


def compare(arm: Arm, baseline: Arm) -> Comparison:
    """Equal seeds play the same evaluation episodes, so they are compared in pairs."""
    differences = {
        name: difference(value, baseline.samples[name], paired=arm.seeds == baseline.seeds)
        for name, value in arm.samples.items()
        if name in baseline.samples
    }
    return Comparison(arm, baseline, differences)


def baselines_in(group: Group, baseline: str | Path) -> list[Arm]:
    """A path names a run. A word names a method, or a row by its label."""
    if isinstance(baseline, Path):
        return [a for a in group.arms if any(run.path.samefile(baseline) for run in a.runs)]
    by_method = [arm for arm in group.arms if arm.method == baseline]
    by_label = [arm for arm in group.arms if arm.label == baseline]
    return by_label if by_label and len(by_method) in (0, len(group.arms)) else by_method


def comparisons(group: Group, baseline: str | Path) -> list[Comparison]:
    """Where several arms could be the baseline, each arm meets the one that is most like it."""
    candidates = baselines_in(group, baseline)
    return [
        compare(arm, _nearest(arm, candidates))
        for arm in group.arms
        if candidates and arm not in candidates
    ]


def verdict(name: str, change: Figure) -> str:
    """`good` or `bad` where a rate's interval leaves out zero, and otherwise empty."""
    low, high = change["low"], change["high"]
    if name not in RATES or low is None or high is None or low <= 0 <= high:
        return ""
    return "good" if (low > 0) == RATES[name] else "bad"


def _nearest(arm: Arm, candidates: Sequence[Arm]) -> Arm:
    def distance(other: Arm) -> tuple[int, bool]:
        unlike = sum(value != other.settings[key] for key, value in arm.settings.items())
        return unlike, arm.seeds != other.seeds

    return min(candidates, key=distance)
