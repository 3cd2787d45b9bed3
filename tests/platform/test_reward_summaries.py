"""Inferred rewards keep the model's own error when seeds are pooled, or an old run is read."""

from sonder.runs.rewards import (
    format_reward,
    pooled_rewards,
    seed_table,
    stated,
    typical,
    with_bases,
)
from sonder_policies.values.verdicts import Reward, Values


def test_seeds_that_agree_do_not_narrow_an_interval():
    pooled = pooled_rewards([{"cake": Reward(10, 7, 13, "measured")}] * 20)["cake"]
    assert (pooled["mean"], pooled["low"], pooled["high"]) == (10, 7, 13)


def test_a_reward_is_measured_only_if_most_seeds_measured_it():
    sure, blind = {"mud": Reward(-4, -6, -2, "measured")}, {"mud": Reward(0, -10, 10, "unknown")}
    doubted, found = (pooled_rewards(each)["mud"] for each in ([sure, blind], [sure, blind, sure]))
    assert (doubted["mean"], doubted["basis"], doubted["per_seed"]) == (0, "unknown", [-4, 0])
    assert (
        format_reward(doubted, 1)
        == format_reward(stated({"": found}, False)[""], 1)
        == "cannot tell"
    )
    assert (found["mean"], found["high"], found["basis"]) == (-4, -2, "measured")
    assert pooled_rewards([seed_table({"mud": found}, seed) for seed in range(3)]) == {"mud": found}


def test_the_sentences_are_of_a_seed_that_the_pooled_interval_bears_out():
    sure, unsure = (
        Values({"mud": Reward(-1, -2, high, "measured")}, [said], True, None, 0, {})
        for high, said in ((-0.1, "It avoids mud."), (0.5, "Cannot tell."))
    )
    assert typical([sure, unsure]) == [unsure]


def test_a_figure_that_was_never_measured_is_read_as_assumed():
    stored = {"other": {"taken": {"mean": 10.0, "low": 10.0, "high": 10.0, "per_seed": [10.0] * 2}}}
    summary = with_bases({"method": "analogy", "inferred_rewards": stored})
    taken = summary["inferred_rewards"]["other"]["taken"]
    assert taken["low"] < 2 and format_reward(taken, 0) == "10 (-10 to 20), assumed"
    assert summary["acted_on"] == stored
