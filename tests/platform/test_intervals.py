from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from sonder.runs.columns import column, mark_best
from sonder.runs.estimates import Sample, difference, estimate, format_estimate, ratio_of_means
from sonder.runs.folder import RunFolder
from sonder.runs.samples import metric_samples, pooled
from sonder.training.result import TrainingResult
from sonder.training.summary import outcome_estimates, outcome_summary
from sonder_envs.errors import RunError

DRAWS = 400
# Three standard errors under 0.95.
LEAST_COVERAGE = 0.917
TASK = SimpleNamespace(outcomes=["return/a"])


def bounds(value):
    return value["low"], value["high"]


def covered(figures, truth):
    return np.mean([value["low"] <= truth <= value["high"] for value in figures])


def rates(random, mean, likeness, seeds, episodes=100):
    """Each seed learns its own rate, the nearer to `mean` the greater `likeness`."""
    learned = random.beta(mean * likeness, (1 - mean) * likeness, (DRAWS, seeds))
    return [Sample("win", row, episodes) for row in random.binomial(episodes, learned) / episodes]


@pytest.mark.parametrize(
    ("mean", "likeness", "seeds"),
    [(0.5, 1e6, 2), (0.005, 1e6, 2), (0.998, 1e6, 5), (0.2, 10, 2), (0.03, 100, 5), (0.6, 4, 10)],
)
def test_intervals_of_rates_and_their_differences_cover_the_truth(mean, likeness, seeds):
    random = np.random.default_rng(0)
    ours, theirs = (rates(random, each, likeness, seeds) for each in (mean, mean * 0.99))
    assert covered([sample.estimate() for sample in ours], mean) > LEAST_COVERAGE
    for paired in (True, False):
        changes = [difference(a, b, paired) for a, b in zip(ours[:100], theirs, strict=False)]
        assert covered(changes, mean * 0.01) >= 0.9


def test_with_many_seeds_a_rates_interval_is_no_wider_than_it_must_be():
    (sample, *_) = rates(np.random.default_rng(0), 0.4, 20, 50)
    student = stats.ttest_1samp(sample.per_seed, 0).confidence_interval()
    assert bounds(sample.estimate()) == pytest.approx(tuple(student), abs=0.003)


@pytest.mark.parametrize("seeds", [2, 3, 30])
def test_a_ratios_interval_covers_the_truth(seeds):
    random = np.random.default_rng(0)
    steps = random.normal(0, 1, (DRAWS, 1, seeds)) + random.normal(0, 1, (DRAWS, 2, seeds))
    ratios = [ratio_of_means(above + 50, below + 100) for above, below in steps]
    assert LEAST_COVERAGE < covered(ratios, 0.5) < 0.985
    assert ratio_of_means(np.array([1, 2]), np.array([-1, 3]))["low"] is None


wins = st.lists(st.integers(0, 20).map(lambda count: count / 20), min_size=2, max_size=4)


@given(wins, wins)
def test_an_interval_holds_only_possible_values(ours, theirs):
    rate, steps = estimate(ours, "win", 20), estimate(ours, "pellets/a")
    assert 0 <= rate["low"] <= rate["mean"] <= rate["high"] <= 1
    assert rate["low"] < rate["high"]
    assert steps["low"] >= 0
    paired = len(ours) == len(theirs)
    change = difference(Sample("win", ours, 20), Sample("win", theirs, 20), paired)
    assert -1 <= change["low"] <= change["mean"] <= change["high"] <= 1


@pytest.mark.parametrize("won", [0, 20, 100])
def test_seeds_that_agree_have_the_binomial_interval(won):
    exact = stats.binomtest(2 * won, 200).proportion_ci()
    assert bounds(estimate([won / 100] * 2, "win", 100)) == pytest.approx(tuple(exact))


@pytest.mark.parametrize("paired", [True, False])
def test_three_more_wins_in_a_hundred_are_no_clear_gain(paired):
    change = difference(Sample("win", [0.53] * 2, 100), Sample("win", [0.5] * 2, 100), paired)
    assert format_estimate(change, 3, "+") == "+0.030 (-0.071 to +0.130)"


def test_returns_count_their_episodes_noise_when_runs_are_pooled():
    run = outcome_summary(TASK, np.array([[[0.0], [10.0]] * 50]))
    table = metric_samples(run, 100)
    both = pooled([(table, 0), (table, 0)])["return/a"]
    assert format_estimate(both.estimate()) == "5.00 ± 0.70"
    assert format_estimate(difference(both, both, paired=True)) == "0.00 ± 0.99"


def test_only_a_symmetric_interval_is_printed_as_one():
    assert format_estimate(estimate([1, 3])) == "2.00 ± 12.71"
    assert format_estimate(estimate([1, 3], "rounds")) == "2.00 (0.00 to 14.71)"
    assert format_estimate(estimate([1, 3], "alone_excess_steps")) == "2.00 (0.00 to 14.71)"
    assert format_estimate(estimate([-1, -3], "excess_steps")) == "-2.00 ± 12.71"


@pytest.mark.parametrize("broken", [np.nan, np.inf])
@pytest.mark.filterwarnings("ignore:invalid value")
def test_no_seed_leaves_a_mean_unsaid(broken):
    with pytest.raises(RunError, match="return/a is not finite in 1 of 3 seeds"):
        outcome_estimates(TASK, np.array([[[1], [1]], [[1], [broken]], [[1], [1]]]))
    assert format_estimate(estimate([1, None, 1])) == "1.00 ± 0.00 [2 of 3 seeds]"


def test_an_unknown_reward_is_never_the_best():
    unknown = estimate([5.0]) | {"basis": "unknown"}
    assert mark_best(column([unknown, estimate([0.2]), estimate([0.9])]), "win") == [2]


def test_a_format_1_result_is_read_with_a_possible_interval(tmp_path):
    RunFolder(tmp_path).write_config("train", {})
    old = {"mean": 0.2, "low": -2.21, "high": 2.61, "per_seed": [0.01, 0.39]}
    rest = {"game": "g", "method": "m", "seeds": [0, 1], "rounds": 1, "weights_sha256": ["a", "b"]}
    summary = {"episodes": 100, "metrics": {"win": old}, "inferred_rewards": {}}
    RunFolder(tmp_path).write_summary(summary | rest)
    win = TrainingResult.read(tmp_path).metrics["win"]
    assert 0 <= win["low"] < 0.01 < 0.39 < win["high"] <= 1
    assert (win["mean"], win["per_seed"]) == (0.2, [0.01, 0.39])
