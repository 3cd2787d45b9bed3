"""What a finished training run came to."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sonder.display import Displayed, Part, quoted
from sonder.runs.columns import column, results_table, rewards_table
from sonder.runs.estimates import Estimate
from sonder.runs.folder import BASELINE, REPORT, RunFolder
from sonder.runs.rewards import InferredRewards, RewardEstimate, stated
from sonder.runs.samples import with_fresh_intervals
from sonder.tables import Table
from sonder.text import command_line
from sonder.training.stored import StoredRun, read_summary
from sonder.training.summary import judges_rewards

if TYPE_CHECKING:
    import pandas


@dataclass(frozen=True, repr=False)
class TrainingResult(Displayed):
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
        summary, beside = read_summary(RunFolder(path)), RunFolder(path / BASELINE)
        summary = with_fresh_intervals(summary, summary["episodes"])
        values = {key: summary[key] for key in cls.__dataclass_fields__ if key in summary}
        return cls(path, baseline=cls.read(beside.path) if beside.finished else None, **values)

    def parts(self) -> Iterator[Part]:
        yield ""
        yield metrics_table(self._with_baseline)
        problem = StoredRun(self.path).problem
        for agent, events in self.inferred_rewards.items():
            said = self.sentences.get(agent, [])
            yield quoted(f"What the learner inferred about {agent!r}:", said)
            if events:
                own = judges_rewards(problem, agent, self.metrics)
                yield beside_own(events, own, self.fit.get(agent, True))
        yield f"Run folder:  {self.path}"
        if (self.path / REPORT).exists():
            yield f"Report:      {self.path / REPORT}"
        yield f"TensorBoard: {command_line('tensorboard', '--logdir', self.path)}"

    def frame(self) -> "pandas.DataFrame":
        """A row for the run, and one for its baseline."""
        return metrics_frame(self._with_baseline)

    @property
    def _with_baseline(self) -> list["TrainingResult"]:
        return [self, self.baseline] if self.baseline else [self]


def metrics_table(results: Sequence[Any]) -> Table:
    """A column for each `TrainingResult` or `Evaluation`."""
    first = results[0]
    seeds = f"seed {first.seeds[0]}"
    if len(first.seeds) > 1:
        seeds = f"each of seeds {first.seeds[0]} to {first.seeds[-1]}, with 95% intervals"
    rows = [[name, *column([r.metrics.get(name) for r in results], name)] for name in first.metrics]
    title = f"{first.game}: {first.episodes:,} episodes of {seeds}"
    return Table(["", *(result.method for result in results)], rows, 1, title)


def metrics_frame(results: Sequence[Any]) -> "pandas.DataFrame":
    rows = {result.method: result.metrics for result in results}
    frame = results_table(rows, list(results[0].metrics), "method").frame()
    frame.insert(0, "game", results[0].game)
    return frame


def beside_own(events: Mapping[str, RewardEstimate], own: Mapping[str, float], fits: bool) -> Table:
    inferred, known = {"Its reward": stated(events, fits)}, {"The learner's own": own}
    title = "Inferred rewards, on the learner's scale, with 95% intervals"
    return rewards_table(inferred, known, list(events), title)
