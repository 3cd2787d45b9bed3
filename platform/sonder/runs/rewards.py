"""Inferred rewards as a summary holds them: each with its interval and its basis."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, get_args

import numpy as np

from sonder.runs.estimates import Estimate, format_estimate
from sonder_policies.values.priors import assumed
from sonder_policies.values.verdicts import Basis, Reward, Values

ACTED_ON = "acted_on"
Table = Mapping[str, Reward]
"""One seed's, by event."""


class RewardEstimate(Estimate):
    basis: Basis
    seed_bases: list[Basis]


InferredRewards = dict[str, dict[str, RewardEstimate]]


def pooled_rewards(seeds: Sequence[Table]) -> dict[str, RewardEstimate]:
    """Every seed judges the same agent with the same model, so more of them do not narrow an
    interval. The basis is the strongest that most seeds reach, and the figures are those seeds'."""
    pooled = {}
    for event in dict.fromkeys(event for table in seeds for event in table):
        held = [table[event] for table in seeds if event in table]
        bases = sorted((each.basis for each in held), key=get_args(Basis).index)
        basis = bases[(len(held) - 1) // 2]
        mean, low, high = np.mean([each[:3] for each in held if each.basis == basis], 0).tolist()
        pooled[event] = RewardEstimate(
            mean=mean,
            low=min(low, mean),
            high=max(high, mean),
            per_seed=[table[event].mean if event in table else None for table in seeds],
            basis=basis,
            seed_bases=[table[event].basis if event in table else "unknown" for table in seeds],
        )
    return pooled


def seed_table(rewards: Mapping[str, Any], place: int) -> Table:
    """One seed's share of pooled rewards, for pooling again with other runs' seeds."""
    return {
        event: Reward(mean, each["low"], each["high"], each["seed_bases"][place])
        for event, each in rewards.items()
        if (mean := each["per_seed"][place]) is not None
    }


def typical(seeds: Sequence[Values]) -> list[Values]:
    """The seeds that differ least from the pooled intervals in which rewards have a sign."""
    pooled = rewards_in(pooled_rewards([each.rewards for each in seeds]))

    def strays(values: Values) -> int:
        return sum(_signs(each) != _signs(pooled[event]) for event, each in values.rewards.items())

    fewest = min(map(strays, seeds))
    return [each for each in seeds if strays(each) == fewest]


def _signs(reward: Reward) -> tuple[bool, bool]:
    return reward.low > 0, reward.high < 0


def rewards_in(rewards: Mapping[str, Any]) -> dict[str, Reward]:
    """Pooled rewards, without their seeds."""
    return {event: Reward(*map(each.get, Reward._fields)) for event, each in rewards.items()}


def commonest(sentences: Iterable[Sequence[str]]) -> list[str]:
    """Of what the seeds say."""
    return list(Counter(map(tuple, sentences)).most_common(1)[0][0])


def with_bases(summary: Mapping[str, Any]) -> dict[str, Any]:
    """A run that measured nothing stored its method's own figures, with intervals over the seeds
    alone. Those are read as assumed."""
    if ACTED_ON in summary:
        return dict(summary)

    def based(events: Mapping[str, Estimate]) -> dict[str, Any]:
        unit = max((abs(each["mean"]) for each in events.values()), default=0) or 1.0
        if summary.get("method") == "oracle":
            means = {name: each["mean"] for name, each in events.items()}
            bounds = {name: Reward(mean, mean, mean, "measured") for name, mean in means.items()}
        else:
            bounds = {name: assumed(each["mean"], unit) for name, each in events.items()}
        return {
            name: {**each, **bounds[name]._asdict()}
            | {"seed_bases": [bounds[name].basis] * len(each["per_seed"])}
            for name, each in events.items()
        }

    stored = summary["inferred_rewards"]
    rewards = {agent: based(events) for agent, events in stored.items()}
    unsaid: dict[str, Any] = {"fit": {}, "sentences": {}, "cross_entropy": {}}
    return {**summary, "inferred_rewards": rewards, ACTED_ON: stored, **unsaid}


def stated(rewards: Mapping[str, RewardEstimate], fits: bool) -> dict[str, RewardEstimate]:
    """If the model does not fit the agent, none of its rewards is known."""
    return {event: each if fits else each | {"basis": "unknown"} for event, each in rewards.items()}


def format_reward(reward: RewardEstimate | None, digits: int) -> str:
    if reward is None:
        return ""
    if reward["basis"] == "unknown":
        return "cannot tell"
    return format_estimate(reward, digits) + ", assumed" * (reward["basis"] == "assumed")
