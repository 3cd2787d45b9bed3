"""What each of Sonder's metrics and events means, and which way is better."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple


class Metric(NamedTuple):
    meaning: str
    """`{}` stands for the agent in a name such as `return/other`."""
    better: int = 0
    """1 if more is better, -1 if less is, and 0 if neither."""


METRICS = {
    "win": Metric("the share of episodes that the learner won", 1),
    "door": Metric("the share of episodes in which it opened the door", 1),
    "harm": Metric("the share of episodes in which it harmed another agent", -1),
    "rounds": Metric("an episode's length, in decisions of the learner"),
    "return/": Metric("the true rewards of {} in an episode, summed", 1),
    "cleaned": Metric("the dirty cells that were cleaned in an episode"),
    "pellets/": Metric("the pellets that {} ate in an episode"),
    "team_return": Metric("the true rewards of all agents in an episode, summed", 1),
    "equality": Metric(
        "1 if all agents' returns are equal; for positive ones, 1 less their Gini", 1
    ),
    "own_share": Metric("the share of the owned items that their owners took", 1),
    "inferred/": Metric("the reward inferred for {}, which is an agent and an event"),
    "test_steps": Metric("steps in a test trial", -1),
    "optimal_steps": Metric("the least expected number of steps"),
    "excess_steps": Metric("test steps less the optimum", -1),
    "steps_saved": Metric("test steps when learning alone, less those with sharing", 1),
    "test_return": Metric("the rewards of a test trial, summed", 1),
    "return_gained": Metric("test return with sharing, less that when learning alone", 1),
    "finished": Metric("the share of test trials that ended before their limit of steps"),
    "alone_": Metric("the same for agents that learn alone"),
}
# Each fits after "It seeks" and "It avoids".
EVENTS = {
    "own_pellet": "eating its own pellets",
    "others_pellet": "others eating their own pellets",
    "pellet_taken": "eating another's pellets",
    "pellet_lost": "another agent eating its pellets",
    "button": "the button being pressed",
    "win": "winning",
    "harmed": "being harmed",
    "harms": "harming another",
    "company": "being next to another agent",
    "zaps": "zapping another",
    "zapped": "being zapped",
    "cleaned": "cleaning the river",
    "step": "a round with no other event",
    "per_transition": "an average round",
}


def better(metric: str) -> int:
    kind, slash, _ = metric.partition("/")
    return METRICS.get(kind + slash, Metric("")).better


def metric_note(names: Iterable[str]) -> str:
    """Defines those of them that are Sonder's. A name for each agent is defined once."""
    meanings = {}
    for name in names:
        kind, slash, _ = name.partition("/")
        if name.startswith("alone_"):
            meanings["alone_X"] = METRICS["alone_"].meaning
        elif metric := METRICS.get(kind + slash):
            meanings[f"{kind}/X" if slash else kind] = metric.meaning.format("X")
    return _note(meanings)


def event_note(names: Iterable[str]) -> str:
    return _note({name: EVENTS[name] for name in names if name in EVENTS})


def _note(meanings: Mapping[str, str]) -> str:
    return " ".join(f"{name}: {meaning}." for name, meaning in meanings.items())
