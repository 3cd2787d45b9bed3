"""Which runs the study is made of, and its summary."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

from pydantic import Field

from sonder.experiments.emote_study.measurements import measure, refreshed
from sonder.experiments.emote_study.published import PAPER_METHODS, TABLE_1, TABLE_2
from sonder.experiments.study import Study
from sonder.training.resolver import prepare
from sonder.training.stored import StoredRun
from sonder_policies.settings import REPAIRS, TrainingSettings

GAMES = tuple(TABLE_1)
METHODS = (*PAPER_METHODS, "analogy", "oracle", "perspective")
IMAGINING_METHODS = ("e-feature", "e-image", "analogy")

ABLATED_METHOD = "e-feature"
ABLATED_GAMES = ("assistive-1", "adversarial-1")
VARIANTS = {"as_printed": {"as_printed": True}} | {f"no_{key}": {key: False} for key in REPAIRS}
METHODS_WITHOUT_MEMORY = ("selfish", "e-feature", "analogy")


class Case(NamedTuple):
    game: str
    method: str
    variant: str = ""

    @property
    def name(self) -> str:
        """Its run's folder."""
        return "-".join(filter(None, self))

    @property
    def settings(self) -> dict[str, Any]:
        """The study shows the rewards that each method acts on, and so measures no others."""
        unmeasured = {} if self.method == "perspective" else {"seat_rounds": 0}
        return {"method": self.method, **unmeasured, **VARIANTS.get(self.variant, {})}


class EmoteStudy(Study):
    trial_command = "train"

    study: Literal["emote"]
    # No default was tuned on these seeds.
    seed: int = Field(1000, strict=True)
    seeds: int = Field(5, strict=True)
    rounds: int = Field(TrainingSettings.model_fields["rounds"].default, strict=True)
    ablations: bool = False
    runs: dict[str, dict[str, Any]] = Field(default_factory=dict)
    """A study goes on as it began, though the defaults may have changed."""

    @property
    def cases(self) -> list[Case]:
        cases = [Case(game, method) for game in GAMES for method in METHODS]
        ablated = [Case(game, ABLATED_METHOD, name) for game in ABLATED_GAMES for name in VARIANTS]
        wanted = cases + ablated if self.ablations else cases
        return [case for case in wanted if not self.runs or case.name in self.runs]

    def planned(self) -> Self:
        return self.model_copy(update={"runs": self.configs()})

    def configs(self) -> dict[str, dict[str, Any]]:
        shared: dict[str, Any] = self.model_dump(include={"seed", "seeds", "rounds"})
        return self.runs or {c.name: prepare(c.game, **shared | c.settings) for c in self.cases}

    def summarize(self, paths: Mapping[str, Path]) -> dict[str, Any]:
        runs = {case: StoredRun(paths[case.name]) for case in self.cases}
        measured = {}
        for case, run in runs.items():
            remembers = case.method in METHODS_WITHOUT_MEMORY and not case.variant
            measured[case.name] = case._asdict() | measure(run, self.ablations and remembers)
        summary = self.model_dump() | {
            "episodes": next(iter(runs.values())).settings.episodes,
            "runs": measured,
            "published": {"table_1": TABLE_1, "table_2": TABLE_2},
        }
        return self.with_fresh_estimates(summary)

    def with_fresh_estimates(self, summary: dict[str, Any]) -> dict[str, Any]:
        runs = {name: refreshed(run, summary["episodes"]) for name, run in summary["runs"].items()}
        return summary | {"runs": runs}
