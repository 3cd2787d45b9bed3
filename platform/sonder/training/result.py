"""What a finished training run came to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sonder.runs.estimates import Estimate, digits_for, format_estimate
from sonder.runs.folder import BASELINE, REPORT, RunFolder
from sonder.runs.rewards import InferredRewards, RewardEstimate, format_reward, with_bases
from sonder.runs.samples import with_fresh_intervals
from sonder.terminal import say, say_sentences, show_table
from sonder.text import command_line
from sonder.training.stored import StoredRun
from sonder.training.summary import own_rewards


@dataclass(frozen=True)
class TrainingResult:
    """What summary.json holds. Each estimate has a `mean`, `low`, `high` and `per_seed`."""

    path: Path
    game: str
    method: str
    seeds: list[int]
    rounds: int
    episodes: int
    metrics: dict[str, Estimate]
    inferred_rewards: InferredRewards
    fit: dict[str, bool]
    sentences: dict[str, list[str]]
    acted_on: dict[str, dict[str, Estimate]]
    """The rewards that the method itself arrived at, and its learner went by."""
    weights_sha256: list[str]
    baseline: "TrainingResult | None"

    @classmethod
    def read(cls, path: Path) -> "TrainingResult":
        summary, beside = RunFolder(path).summary(), RunFolder(path / BASELINE)
        summary = with_bases(with_fresh_intervals(summary, summary["episodes"]))
        values = {key: summary[key] for key in cls.__dataclass_fields__ if key in summary}
        return cls(path, baseline=cls.read(beside.path) if beside.finished else None, **values)

    def show(self) -> None:
        """Prints the metrics, the inferred rewards, and the paths to open."""
        say()
        show_metrics([self, self.baseline] if self.baseline else [self])
        own = own_rewards(StoredRun(self.path).problem.task, self.metrics)
        for agent, events in self.inferred_rewards.items():
            say_sentences(
                f"What the learner inferred about {agent!r}:", self.sentences.get(agent, [])
            )
            show_rewards(events, own, self.fit.get(agent, True))
        say(f"Run folder:  {self.path}")
        if (self.path / REPORT).exists():
            say(f"Report:      {self.path / REPORT}")
        say(f"TensorBoard: {command_line('tensorboard', '--logdir', self.path)}")


def show_metrics(results: Sequence[Any]) -> None:
    """A column for each `TrainingResult` or `Evaluation`."""
    first = results[0]
    seeds = f"seed {first.seeds[0]}"
    if len(first.seeds) > 1:
        seeds = f"each of seeds {first.seeds[0]} to {first.seeds[-1]}, with 95% intervals"
    rows = []
    for name in first.metrics:
        digits = 3 if abs(first.metrics[name]["mean"]) <= 1 else 1
        rows.append([name, *(format_estimate(result.metrics[name], digits) for result in results)])
    title = f"{first.game}: {first.episodes:,} greedy episodes of {seeds}"
    show_table(["", *(result.method for result in results)], rows, title)


def show_rewards(
    events: Mapping[str, RewardEstimate], own: Mapping[str, float], fits: bool
) -> None:
    digits = digits_for(value["mean"] for value in events.values())
    rows = [
        (event, format_reward(value, digits, fits), f"{own[event]:.4g}" if event in own else "")
        for event, value in events.items()
    ]
    show_table(["Event", "Its reward, with a 95% interval", "The learner's own"], rows)
