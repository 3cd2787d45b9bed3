"""What a run's summary.json must hold. It may be damaged, or a stranger's."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from sonder.runs.folder import SUMMARY
from sonder_envs.errors import InputError
from sonder_envs.inputs import validate
from sonder_policies.values.verdicts import Basis

Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]


def _has_a_value(per_seed: list[float | None]) -> list[float | None]:
    if per_seed.count(None) == len(per_seed):
        raise ValueError("no seed has a value")
    return per_seed


class _Estimate(BaseModel):
    model_config = ConfigDict(defer_build=True)

    mean: Number
    low: Number | None
    high: Number | None
    per_seed: Annotated[list[Number | None], AfterValidator(_has_a_value)]


class _Reward(_Estimate):
    basis: Basis | None = None
    seed_bases: list[Basis] = Field(default_factory=list)


class _Summary(BaseModel):
    model_config = ConfigDict(defer_build=True)

    @classmethod
    def check(cls, summary: Mapping[str, Any], folder: Path) -> Self:
        return validate(cls, summary, _damaged(folder))


class TrainingSummary(_Summary):
    metrics: dict[str, _Estimate]
    inferred_rewards: dict[str, dict[str, _Reward]]
    acted_on: dict[str, dict[str, _Estimate]] | None = None
    fit: dict[str, bool] | None = None
    sentences: dict[str, list[str]] | None = None
    cross_entropy: dict[str, dict[str, Number]] | None = None
    episode_variances: dict[str, list[Annotated[Number, Field(ge=0)]]] = Field(default_factory=dict)
    weights_sha256: list[str]

    def require_seeds(self, seeds: int, folder: Path) -> None:
        rewards = [each for table in self.inferred_rewards.values() for each in table.values()]
        stated: list[object] = [self.fit, self.sentences, self.cross_entropy]
        stated += [value for each in rewards for value in (each.basis, each.low, each.high)]
        is_whole = None not in stated and all(len(each.seed_bases) == seeds for each in rewards)
        if self.acted_on is not None and not is_whole:
            raise InputError(f"{_damaged(folder)}: what it says of the other agents is not whole")
        tables: list[Mapping[str, _Estimate]] = [self.metrics, *self.inferred_rewards.values()]
        for table in (*tables, *(self.acted_on or {}).values()):
            for name, value in table.items():
                if len(value.per_seed) != seeds:
                    raise InputError(
                        f"{_damaged(folder)}: {name!r} does not have a value for each seed"
                    )
        if any(len(each) not in (0, seeds) for each in self.episode_variances.values()):
            raise InputError(f"{_damaged(folder)}: it does not have a variance for each seed")


class _Steps(_Summary):
    test_steps: _Estimate
    optimal_steps: _Estimate | None = None  # only a maze has one


class CooperationSummary(_Summary):
    metrics: _Steps


class _Cell(_Summary):
    trials: list[str]


class ExperimentSummary(_Summary):
    cells: list[_Cell] = Field(default_factory=list)
    failed: dict[str, str] = Field(default_factory=dict)


class _Measured(_Estimate):
    low: Number
    high: Number
    basis: Basis


class _Stretch(_Summary):
    sentences: list[str]


class ValuesSummary(_Summary):
    inferred_rewards: dict[str, dict[str, _Measured]]
    fit: dict[str, bool]
    sentences: dict[str, list[str]]
    decisions: dict[str, Annotated[int, Field(strict=True)]]
    cross_entropy: dict[str, dict[str, Number]]
    stretches: dict[str, list[_Stretch]]

    @model_validator(mode="after")
    def _has_every_agent(self) -> Self:
        tables: list[Any] = [self.fit, self.sentences, self.decisions, self.cross_entropy]
        if any(table.keys() != self.inferred_rewards.keys() for table in tables):
            raise ValueError("its parts name different agents")
        return self


def _damaged(folder: Path) -> str:
    return f"{folder / SUMMARY} is damaged"
