"""The claims of Blackmore's report, each as comparisons that the study can decide."""

from typing import Any, Literal, NamedTuple

from sonder_policies.tabular.settings import MEASURES

EXPERTS = "learn-from-experts"
DISCOUNTED = "discounted-experts"
# Fixed, so that a stored study has every case that its report reads.
RULES = (
    "none",
    "average",
    "learn-from-all",
    EXPERTS,
    "most-expert",
    DISCOUNTED,
    "visits",
    "pooled",
    "replan",
)

VARIANTS: dict[str, dict[str, Any]] = {
    "global zones": {"sharing.zones": "global"},
    "local zones": {"sharing.zones": "local"},
    "random initial Q": {"learning.initial_q": "random"},
    "temperature 0.5": {"learning.temperature": 0.5},
    "no learning in the test": {"trials.learn_in_test": False},
    "sharing again every 2 trials": {"trials.share_every": 2, "trials.share_in_training": False},
    "no action gap": {"sharing.action_gap": 1},
    "impressibility 0.5": {"sharing.impressibility": 0.5},
    **{f"{measure} expertness": {"sharing.expertness": measure} for measure in MEASURES[1:]},
}


class Case(NamedTuple):
    """One run of the study."""

    scenario: str
    rule: str
    variant: str = ""

    @property
    def name(self) -> str:
        return ", ".join(filter(None, self))


class Comparison(NamedTuple):
    """That `case` takes `relation` steps than `other`, both measured against their optimum.

    `part` is "test" for the scored trials, "later" for the ten after them, "home" for each agent
    from its own start, or the number of one agent, from its own start.
    """

    case: Case
    relation: Literal["fewer", "more", "as many", "no more", "no fewer"]
    other: Case
    part: str = "test"


class Claim(NamedTuple):
    text: str
    comparisons: list[Comparison]
    cited: bool = False
    """Whether the report takes it from earlier work."""


def _rules(scenario: str, rule: str, relation: Any, other: str, part: str = "test") -> Comparison:
    return Comparison(Case(scenario, rule), relation, Case(scenario, other), part)


def _variant(scenario: str, rule: str, variant: str, relation: Any, other: str = "") -> Comparison:
    return Comparison(Case(scenario, rule, variant), relation, Case(scenario, other or rule))


def _both(scenario: str, variant: str, relation: Any) -> Comparison:
    return Comparison(Case(scenario, EXPERTS, variant), relation, Case(scenario, "none", variant))


_OBSTACLES = ("obstacles-slow", "obstacles-fast")
_HELPED = ("segmented", "unequal")

CLAIMS = [
    Claim(
        "Sharing helps agents that know different parts of a maze.",
        [_rules("segmented", EXPERTS, "fewer", "none")],
    ),
    Claim(
        "Sharing makes no noticeable difference between equals.",
        [_rules("equal", EXPERTS, "as many", "none")],
    ),
    Claim(
        "Sharing helps agents of unequal experience.", [_rules("unequal", EXPERTS, "fewer", "none")]
    ),
    Claim(
        "An agent that is already the expert gains nothing.",
        [
            _rules("segmented", EXPERTS, "no fewer", "none", "home"),
            _rules("unequal", EXPERTS, "no fewer", "none", "0"),
        ],
    ),
    Claim(
        "Where sharing helps, most-expert does as well as learn-from-experts.",
        [_rules(name, "most-expert", "as many", EXPERTS) for name in _HELPED],
    ),
    Claim(
        "Random obstacles barely matter.",
        [Comparison(Case(name, EXPERTS), "no more", Case("equal", EXPERTS)) for name in _OBSTACLES],
    ),
    Claim(
        "Sharing does no harm among random obstacles.",
        [_rules(name, EXPERTS, "no more", "none") for name in _OBSTACLES],
    ),
    Claim(
        "Doors that have shut set sharing back only briefly.",
        [Comparison(Case("doors", EXPERTS), "no more", Case("equal", EXPERTS), "later")],
    ),
    Claim(
        "In the contrived maze, sharing is worse than learning alone.",
        [
            _rules("contrived", EXPERTS, "more", "none"),
            _rules("contrived", EXPERTS, "more", "none", "1"),
        ],
    ),
    Claim(
        "Discounted expertness mends the contrived maze.",
        [_rules("contrived", DISCOUNTED, "fewer", other) for other in (EXPERTS, "none")],
    ),
    Claim(
        "Discounted expertness helps with the doors, and spares the agent that is right.",
        [
            _rules("doors", DISCOUNTED, "fewer", EXPERTS),
            _rules("doors", DISCOUNTED, "no more", "none", "2"),
        ],
    ),
    Claim(
        "An impressibility below 1 harms discounted expertness.",
        [_variant("contrived", DISCOUNTED, "impressibility 0.5", "more")],
    ),
    Claim(
        "Random initial Q matters little.",
        [_variant("segmented", EXPERTS, "random initial Q", "as many")],
    ),
    Claim(
        "Exploring does not change the conclusion that sharing helps.",
        [_both(name, "temperature 0.5", "fewer") for name in _HELPED],
    ),
    Claim(
        "Sharing again during the test gains nothing.",
        [_variant(name, EXPERTS, "sharing again every 2 trials", "no fewer") for name in _HELPED],
    ),
    Claim(
        "Agents do worse if they stop learning after a share.",
        [_variant("equal", EXPERTS, "no learning in the test", "more")],
    ),
    Claim(
        "It is sharing that causes the loops when learning is off.",
        [_both("equal", "no learning in the test", "more")],
    ),
    Claim(
        "Averaging is worse than learning alone.",
        [_rules("segmented", "average", "more", "none")],
        cited=True,
    ),
    Claim(
        "Local zones help.",
        [_variant("segmented", EXPERTS, "local zones", "fewer", "none")],
        cited=True,
    ),
    Claim(
        "Global zones are worse than no sharing.",
        [_variant("segmented", EXPERTS, "global zones", "more", "none")],
        cited=True,
    ),
    Claim(
        "learn-from-experts is the best weighting.",
        [
            _rules(name, EXPERTS, "fewer", other)
            for name in _HELPED
            for other in ("average", "learn-from-all")
        ],
        cited=True,
    ),
    Claim(
        "absolute is the best measure of expertness.",
        [_variant("segmented", EXPERTS, f"{name} expertness", "more") for name in MEASURES[1:]],
        cited=True,
    ),
]
