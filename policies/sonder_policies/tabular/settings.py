"""The `[learning]` and `[sharing]` tables, and the list of sharing rules."""

from typing import Any, Literal, NamedTuple, Self

from pydantic import Field, field_validator, model_validator

from sonder_envs.errors import unknown
from sonder_envs.inputs import Settings
from sonder_envs.plugins import is_reference


class Rule(NamedTuple):
    description: str
    needs: Literal["table", "expertness", "visits", "experience"] = "expertness"
    decay: float = 1.0


RULES = {
    "trusted": Rule("Each plans on the observations that agree with its own.", "experience"),
    "none": Rule("Every agent keeps its own table.", "table"),
    "average": Rule("Everyone takes the plain mean of all tables.", "table"),
    "learn-from-all": Rule("Everyone takes a mean weighted by expertness."),
    "learn-from-experts": Rule("Each learns from those more expert, by how far they lead it."),
    "most-expert": Rule("Everyone copies the most expert agent."),
    "discounted-experts": Rule("learn-from-experts, with expertness that fades.", decay=0.99),
    "visits": Rule("Each action's value is weighted by recent visits to it.", "visits", 0.9),
    "pooled": Rule("Agents pool recent observations and plan on them.", "experience", 0.85),
    "replan": Rule("Each plans on its own observations: pooled's control.", "experience", 0.85),
}
DEFAULT_RULE = "trusted"
EXPERT_RULE = "discounted-experts"
MEASURES = ("absolute", "normal", "positive", "negative", "gradient", "average-move")

FaultKind = Literal["controls", "sensor", "reports"]


class Learning(Settings):
    rate: float = Field(default=0.5, gt=0, le=1)
    discount: float = Field(default=0.99, ge=0, le=0.9999)
    temperature: float = Field(default=0.0, ge=0)
    initial_q: Literal["zero", "random"] = "zero"


class Sharing(Settings):
    """How tables are merged. `rule` and `expertness` also take `package.module:name`.

    Without a rule it is `trusted`, or `discounted-experts` given an expertness, zones or a decay.
    """

    rule: str = DEFAULT_RULE
    expertness: str = "absolute"
    zones: Literal["state", "local", "global"] = "state"
    impressibility: float = Field(default=1.0, ge=0, le=1)
    decay: float | None = Field(default=None, ge=0.001, le=1)
    action_gap: float = Field(default=3.0, ge=1, le=1000)

    @model_validator(mode="before")
    @classmethod
    def _rule_for_the_settings(cls, values: Any) -> Any:
        if isinstance(values, dict) and "rule" not in values:
            given = [values.get(key) for key in ("expertness", "zones", "decay")]
            return values if given == [None] * 3 else values | {"rule": EXPERT_RULE}
        return values

    @model_validator(mode="after")
    def _no_decay_to_tune(self) -> Self:
        if self.is_timed and self.decay not in (None, 1):
            raise ValueError("trusted takes no decay: it forgets where it sees a change")
        return self

    @field_validator("rule")
    @classmethod
    def _known_rule(cls, name: str) -> str:
        if name not in RULES and not is_reference(name):
            raise unknown("sharing rule", name, RULES)
        return name

    @field_validator("expertness")
    @classmethod
    def _known_measure(cls, name: str) -> str:
        if name not in MEASURES and not is_reference(name):
            raise unknown("expertness measure", name, MEASURES)
        return name

    @property
    def needs(self) -> str:
        """What the rule reads from each agent, beside its table."""
        return self._rule.needs

    @property
    def is_timed(self) -> bool:
        """Whether the rule reads when each transition was seen."""
        return self.rule == "trusted"

    @property
    def is_open(self) -> bool:
        """Whether no rule was named, so that the service picks one by what the agents send."""
        return "rule" not in self.model_fields_set

    @property
    def kept_per_trial(self) -> float:
        """Lambda: the share of an observation's weight that is left one trial later."""
        return self._rule.decay if self.decay is None else self.decay

    @property
    def forgets_at_share(self) -> bool:
        return self.needs == "expertness" and self.expertness == "gradient"

    @property
    def plugins(self) -> list[str]:
        return [name for name in (self.rule, self.expertness) if is_reference(name)]

    @property
    def _rule(self) -> Rule:
        return RULES.get(self.rule, Rule("A user's own weighting."))


def advice_on_tasks(rule: str) -> str:
    """The end of a sentence which says that agents' rewards or endings contradict each other."""
    if rule == "trusted":
        return ", so each kept its own rewards and goals"
    if rule in ("none", "replan"):
        return "; trusted would let them share the rest"
    return f", and {rule} mixes them; trusted keeps them apart"
