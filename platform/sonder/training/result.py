"""What a finished training run came to."""

from dataclasses import dataclass
from pathlib import Path

from sonder.training.summary import InferredRewards
from sonder.runs.estimates import Estimate
from sonder.runs.folder import BASELINE as BASELINE
from sonder.runs.folder import RunFolder
from sonder.runs.samples import with_fresh_intervals


@dataclass(frozen=True)
class TrainingResult:
    """What summary.json holds. Each figure has a `mean`, `low`, `high` and `per_seed`."""

    path: Path
    game: str
    method: str
    seeds: list[int]
    rounds: int
    episodes: int
    metrics: dict[str, Estimate]
    inferred_rewards: InferredRewards
    weights_sha256: list[str]
    baseline: "TrainingResult | None"

    @classmethod
    def read(cls, path: Path) -> "TrainingResult":
        summary, beside = RunFolder(path).summary(), RunFolder(path / BASELINE)
        summary = with_fresh_intervals(summary, summary["episodes"])
        values = {key: summary[key] for key in cls.__dataclass_fields__ if key in summary}
        return cls(path, baseline=cls.read(beside.path) if beside.finished else None, **values)
