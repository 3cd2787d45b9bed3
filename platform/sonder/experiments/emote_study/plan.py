"""Which runs the study is made of."""

from typing import Any, Literal, NamedTuple

from pydantic import Field

from sonder.workflows.train import prepare
from sonder.experiments.emote_study.published import PAPER_METHODS, TABLE_1
from sonder_envs.inputs import Settings
from sonder_policies.settings import REPAIRS, TrainingSettings

GAMES = tuple(TABLE_1)
METHODS = (*PAPER_METHODS, "analogy", "oracle")
IMAGINING_METHODS = ("e-feature", "e-image", "analogy")

ABLATED_METHOD = "e-feature"
ABLATED_GAMES = ("assistive-1", "adversarial-1")
VARIANTS = {"as_printed": {"as_printed": True}} | {f"no_{key}": {key: False} for key in REPAIRS}
METHODS_WITHOUT_MEMORY = ("selfish", "e-feature", "analogy")


class StudyConfig(Settings):
    study: Literal["emote"]
    # No default was tuned on these seeds.
    seed: int = Field(1000, strict=True)
    seeds: int = Field(5, strict=True)
    rounds: int = Field(TrainingSettings.model_fields["rounds"].default, strict=True)
    ablations: bool = False


class PlannedStudy(StudyConfig):
    """What config.json holds. A study goes on as it began, though the defaults may have changed."""

    runs: dict[str, dict[str, Any]]


class Case(NamedTuple):
    game: str
    method: str
    variant: str = ""

    @property
    def name(self) -> str:
        """Its run's folder."""
        return "-".join(filter(None, self))


def all_cases(config: StudyConfig) -> list[Case]:
    cases = [Case(game, method) for game in GAMES for method in METHODS]
    if config.ablations:
        cases += [Case(game, ABLATED_METHOD, name) for game in ABLATED_GAMES for name in VARIANTS]
    return cases


def run_configs(config: StudyConfig) -> dict[str, dict[str, Any]]:
    """The checked config of each run, by the name of its folder."""
    shared: dict[str, Any] = config.model_dump(include={"seed", "seeds", "rounds"})
    return {
        case.name: prepare(case.game, method=case.method, **shared | VARIANTS.get(case.variant, {}))
        for case in all_cases(config)
    }
