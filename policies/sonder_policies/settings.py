"""The settings of a training run, and the methods as presets of three parts."""

import math
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, JsonValue, model_validator

from sonder_envs.errors import unknown
from sonder_envs.inputs import Settings
from sonder_envs.plugins import is_reference


class Method(NamedTuple):
    imagination: str
    inference: str
    weighting: str
    summary: str


METHOD_PARTS = Method._fields[:3]
DEFAULT_METHOD = "perspective"
# Where a part is named and no method, this one gives the other parts.
METHOD_OF_PARTS = "analogy"
METHODS = {
    "perspective": Method("search", "measured", "equal", "measures what the other values (ours)"),
    "analogy": Method("search", "own-reward", "gains", "searches for a hard analogy (ours)"),
    "selfish": Method("none", "none", "none", "learns from its own reward alone"),
    "sympathy": Method("classifier", "bellman", "beta", "a free classifier models the other"),
    "e-feature": Method("feature", "bellman", "beta", "EMOTE, imagining cell by cell"),
    "e-image": Method("image", "bellman", "beta", "EMOTE, imagining the whole view"),
    "b-vis": Method("swap", "bellman", "beta", "is given the analogy: swapped pellets"),
    "b-invis": Method("swap-hide", "bellman", "beta", "as b-vis, and the button is floor"),
    "oracle": Method("none", "true-rewards", "gains", "control: is given the true rewards"),
    "reciprocal": Method("search", "measured", "equal", "perspective, but answers in kind (ours)"),
    "shared": Method("none", "true-rewards", "sum", "is paid the sum of the true rewards"),
    "svo": Method("none", "true-rewards", "svo", "social value orientation, on true rewards"),
    "inequity-aversion": Method(
        "none", "true-rewards", "inequity", "envy and guilt, on true rewards"
    ),
}

# Each part's built-in choices. A user's own is named in the same way, as package.module:name.
PARTS = {
    "algorithm": {
        "dqn": "sonder_policies.learners.dqn:DQNLearner",
        "ppo": "sonder_policies.learners.ppo:PPOLearner",
    },
    "imagination": {
        "search": "sonder_policies.imagination.search:SearchedAnalogy",
        "feature": "sonder_policies.imagination.cell_maps:LearnedCellMap",
        "image": "sonder_policies.imagination.whole_view:WholeView",
        "swap": "sonder_policies.imagination.cell_maps:GivenSwap",
        "swap-hide": "sonder_policies.imagination.cell_maps:GivenSwapWithoutButton",
        "entrywise": "sonder_policies.imagination.vectors:Entrywise",
        "residual": "sonder_policies.imagination.vectors:Residual",
        "classifier": "sonder_policies.imagination.classifier:FreeClassifier",
    },
    "inference": {
        "own-reward": "sonder_policies.inference.own_reward:own_reward",
        "measured": "sonder_policies.inference.measured:measured",
        "bellman": "sonder_policies.inference.bellman:BellmanInversion",
        "true-rewards": "sonder_policies.inference.base:TrueRewards",
    },
    "weighting": {
        "gains": "sonder_policies.weighting:Gains",
        "equal": "sonder_policies.weighting:Equal",
        "beta": "sonder_policies.weighting:Selfishness",
        "sum": "sonder_policies.baselines:Sum",
        "svo": "sonder_policies.baselines:SocialValueOrientation",
        "inequity": "sonder_policies.baselines:InequityAversion",
    },
}

INFERRED = ("own-reward", "measured")

# What stands in for an imagination of grids where observations are vectors.
FOR_VECTORS = {"search": "residual", "image": "residual", "feature": "entrywise"}

# Departures from equation 2. `as_printed` turns them all off, and gives L1 its full weight.
REPAIRS = ("temperature", "fixed_kinds", "discrete_status", "moves_only")

# The defaults that differ from the DQN's.
PPO_DEFAULTS = {"rollout": 128, "discount": 0.99, "considerate_discount": 0.99}
# Of a selfish or a considerate manner in each of two seats.
PAIRINGS = 4

SEAT_ROUNDS, FEWEST_TO_MEASURE = 400_000, 100_000
REPLAY = 131_072

Count = Annotated[int, Field(ge=1, le=10**12, strict=True)]
SeatRounds = Annotated[int, Field(ge=0, le=10**9, strict=True)]
Share = Annotated[float, Field(ge=0, le=1, strict=True)]
Discount = Annotated[float, Field(ge=0, lt=1, strict=True)]
Rate = Annotated[float, Field(gt=0, strict=True)]


def unstored(default: Any, **limits: Any) -> Any:
    """A field that is not stored at its default, so that a sweep knows older formats' trials."""
    return Field(default, exclude_if=lambda value: value == default, strict=True, **limits)


class TrainingSettings(Settings):
    method: str = DEFAULT_METHOD
    imagination: str
    inference: str
    weighting: str
    algorithm: str = unstored("dqn")
    part_settings: dict[str, dict[str, JsonValue]] = unstored({})
    """By part, the settings of a user's own."""

    seed: int = Field(0, ge=0, lt=2**63, strict=True)
    seeds: Count = 1
    rounds: Count = 1_000_000
    episodes: Count = 1000
    device: Literal["auto", "cpu", "cuda", "cuda-torch", "cpu-torch"] = "auto"

    worlds: Count = 64
    rollout: Count = 16
    replay: Count = Field(default_factory=lambda own: max(REPLAY, own["worlds"] * own["rollout"]))
    batch: Count = 256
    replays: Rate = 4.0
    hidden: int = Field(128, ge=32, le=4096, multiple_of=32, strict=True)
    learning_rate: Rate = 2e-3
    discount: Discount = 0.9
    steps: int = Field(2, ge=1, le=64, strict=True)
    target_every: Count = 2048
    final_epsilon: Share = 0.05
    explore: Share = 0.2
    memory: float = Field(0.01, ge=0, strict=True)

    epochs: int = unstored(2, ge=1, le=1000)
    minibatches: int = unstored(16, ge=1, le=10**6)
    clip: float = unstored(0.2, gt=0)
    entropy: float = unstored(0.01, ge=0)
    gae_lambda: float = unstored(0.95, ge=0, le=1)

    share_network: bool | None = unstored(None)
    svo_angle: float = unstored(60.0, ge=-180, le=180)
    svo_weight: float = unstored(0.5, ge=0)
    envy: float = unstored(0.0, ge=0)
    guilt: float = unstored(0.14, ge=0)
    smoothing: float = unstored(0.8, ge=0, lt=1)

    selfish_share: Share = 0.5
    delta: Share = 0.5
    as_printed: bool = False
    temperature: bool = True
    fixed_kinds: bool = True
    discrete_status: bool = True
    moves_only: bool = True
    search_every: Count = 64_000
    change_cost: float = Field(0.004, ge=0, strict=True)
    seat_rounds: SeatRounds | None = unstored(None)
    own_weight: Share = 0.23
    considerate_discount: Discount = 0.96

    @model_validator(mode="before")
    @classmethod
    def _fill_parts(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        names_a_part = any(part in values for part in METHOD_PARTS)
        method = str(values.get("method", METHOD_OF_PARTS if names_a_part else DEFAULT_METHOD))
        if method not in METHODS:
            raise unknown("method", method, METHODS)
        preset = {"method": method, **dict(zip(METHOD_PARTS, METHODS[method], strict=False))}
        # A method on true rewards runs on inferred ones by naming the inference alone.
        if preset["inference"] == "true-rewards" and values.get("inference") in INFERRED:
            preset["imagination"] = METHODS[DEFAULT_METHOD].imagination
        defaults = PPO_DEFAULTS if values.get("algorithm") == "ppo" else {}
        return preset | defaults | dict.fromkeys(REPAIRS, not values.get("as_printed")) | values

    @model_validator(mode="after")
    def _check_parts(self) -> Self:
        for part, choices in PARTS.items():
            name, names = getattr(self, part), [*choices, *["none"] * (part in METHOD_PARTS)]
            if name not in names and not is_reference(name):
                raise unknown(part, name, names)
        if (self.inference == "none") != (self.weighting == "none"):
            raise ValueError("inference and weighting go together: set both, or both to none")
        if (self.imagination == "none") != (self.inference in ("none", "true-rewards")):
            need = "needs an" if self.imagination == "none" else "uses no"
            raise ValueError(f"the inference {self.inference!r} {need} imagination")
        if self.weighting == "beta" and self.imagination == "none":
            raise ValueError("the weighting 'beta' needs an imagination, for the other's values")
        if self.inference in INFERRED and self.imagination == "classifier":
            raise ValueError(
                f"the inference {self.inference!r} needs imagined views; 'classifier' has none"
            )
        if self.inference == "bellman" and self.rollout < 2:
            raise ValueError("the inference 'bellman' needs a rollout of 2 or more")
        if self.reciprocity and self.worlds % PAIRINGS:
            raise ValueError(f"worlds must be a multiple of {PAIRINGS}, one for each pairing")
        return self

    @property
    def reciprocity(self) -> bool:
        return self.method == "reciprocal"

    @property
    def own_learner(self) -> bool:
        return is_reference(self.algorithm)

    @property
    def own_parts(self) -> list[str]:
        """The parts that are a user's own code."""
        return [part for part in PARTS if is_reference(getattr(self, part))]

    @property
    def seed_list(self) -> list[int]:
        return list(range(self.seed, self.seed + self.seeds))

    @property
    def measuring_rounds(self) -> int:
        """How long each other agent's seat is played, to measure it; 0 for not at all."""
        if self.seat_rounds is not None:
            return self.seat_rounds
        return min(self.rounds, SEAT_ROUNDS) if self.rounds >= FEWEST_TO_MEASURE else 0

    @property
    def total_rounds(self) -> int:
        """`rounds`, brought up to a whole number in each world."""
        return math.ceil(self.rounds / self.worlds) * self.worlds

    def next_rollout(self, rounds_done: int) -> int:
        """How many rounds each world plays next; 0 when the run is over."""
        return max(0, min(self.rollout, (self.total_rounds - rounds_done) // self.worlds))
