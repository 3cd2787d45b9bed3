"""What `sonder.infer` returns, prints and stores."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sonder.reports.tables import Table
from sonder.terminal import say, say_sentences
from sonder_policies.values.verdicts import Values

MOST_ROWS_SHOWN = 12


@dataclass(frozen=True)
class InferredValues:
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

    def show(self) -> None:
        for name, values in self.agents.items():
            say_sentences(
                f"What {name!r} values, from {values.decisions:,} decisions:", values.sentences
            )
            _show_rewards(values)
            for number, part in enumerate(parts := self.stretches.get(name, ()), 1):
                say_sentences(f"{name!r} in stretch {number} of {len(parts)}:", part.sentences)
        if self.path:
            say(f"Results: {self.path}")


def _rewards(values: Values) -> dict[str, dict[str, Any]]:
    return {
        event: reward._asdict() | {"per_seed": [reward.mean]}
        for event, reward in values.rewards.items()
    }


def _show_rewards(values: Values) -> None:
    measured = [(event, r) for event, r in values.rewards.items() if r.basis == "measured"]
    measured.sort(key=lambda pair: -abs(pair[1].mean))
    rows = [
        [event, f"{r.mean:z.2f}", f"{r.low:z.2f} to {r.high:z.2f}"]
        for event, r in measured[:MOST_ROWS_SHOWN]
    ]
    if rows:
        Table(["Event", "Reward", "95% interval"], rows).show(
            "Rewards, where the largest is 1 or -1:"
        )
    if (more := len(measured) - len(rows)) > 0:
        say(f"{more:,} smaller ones are left out; --out stores them all.")
    if values.cross_entropy:
        scores = ", ".join(f"{name} {nats:.3f}" for name, nats in values.cross_entropy.items())
        say(f"Cross-entropy of its moves, where lower is better: {scores}\n")
