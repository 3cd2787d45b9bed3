"""What `sonder.infer` returns, prints and stores."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sonder.display import Displayed, Part, quoted
from sonder.runs.columns import rewards_table
from sonder.runs.folder import REPORT
from sonder.tables import Table
from sonder_policies.values.verdicts import Values

if TYPE_CHECKING:
    import pandas

MOST_ROWS_SHOWN = 12


@dataclass(frozen=True, repr=False)
class InferredValues(Displayed):
    agents: dict[str, Values]
    stretches: dict[str, list[Values]] = field(default_factory=dict, repr=False)
    """By agent, each part of its moves judged apart, if that was asked for."""
    path: Path | None = None

    @property
    def inferred_rewards(self) -> dict[str, dict[str, dict[str, Any]]]:
        return {name: _rewards(values) for name, values in self.agents.items()}

    @property
    def fit(self) -> dict[str, bool]:
        return {name: values.fits for name, values in self.agents.items()}

    def summary(self) -> dict[str, Any]:
        summary: dict[str, Any] = {"inferred_rewards": self.inferred_rewards, "fit": self.fit}
        for key in ("sentences", "anchor", "decisions", "cross_entropy"):
            summary[key] = {name: getattr(values, key) for name, values in self.agents.items()}
        stretches = {
            name: [each._asdict() | {"rewards": _rewards(each)} for each in parts]
            for name, parts in self.stretches.items()
        }
        return summary | {"stretches": stretches}

    def table(self) -> Table:
        """Every figure. `stretch` counts from 1, and is empty for all of an agent's moves."""
        rows = [
            [name, stretch, event, *reward]
            for name, whole in self.agents.items()
            for stretch, values in [(None, whole), *enumerate(self.stretches.get(name, ()), 1)]
            for event, reward in values.rewards.items()
        ]
        return Table(["agent", "stretch", "event", "mean", "low", "high", "basis"], rows, 3)

    def frame(self) -> "pandas.DataFrame":
        """What results.csv holds."""
        return self.table().frame()

    def parts(self) -> Iterator[Part]:
        for name, values in self.agents.items():
            title = f"What {name!r} values, from {values.decisions:,} decisions:"
            yield quoted(title, values.sentences)
            yield from _largest_rewards(values)
            for number, part in enumerate(parts := self.stretches.get(name, ()), 1):
                yield quoted(f"{name!r} in stretch {number} of {len(parts)}:", part.sentences)
        if self.path:
            yield f"Results: {self.path}"
            yield f"Report:  {self.path / REPORT}"


def _rewards(values: Values) -> dict[str, dict[str, Any]]:
    return {
        event: reward._asdict() | {"per_seed": [reward.mean]}
        for event, reward in values.rewards.items()
    }


def _largest_rewards(values: Values) -> Iterator[Part]:
    rewards = {event: r for event, r in _rewards(values).items() if r["basis"] == "measured"}
    events = sorted(rewards, key=lambda event: -abs(rewards[event]["mean"]))
    if events:
        title = "Rewards with 95% intervals, where the largest is 1 or -1"
        yield rewards_table({"Reward": rewards}, {}, events[:MOST_ROWS_SHOWN], title)
    if (more := len(events) - MOST_ROWS_SHOWN) > 0:
        yield f"{more:,} smaller ones are left out; --out stores them all."
    if values.cross_entropy:
        scores = ", ".join(f"{name} {nats:.3f}" for name, nats in values.cross_entropy.items())
        yield f"Cross-entropy of its moves, where lower is better: {scores}\n"
