import numpy as np
import pytest

from sonder_envs.errors import InputError
from sonder_policies.tabular import merging, weightings
from sonder_policies.tabular.experience import Recorder
from sonder_policies.tabular.expertness import measure_named
from sonder_policies.tabular.merging import Contribution, condense, sources
from sonder_policies.tabular.planning import plan
from sonder_policies.tabular.settings import MEASURES, Sharing

EXPERT_RULES = ["learn-from-experts", "most-expert", "discounted-experts"]


def merge(*arguments):
    return merging.merge(*arguments).tables


def weights(rule, *expertness):
    return weightings.weight_matrix(weightings.weighting_named(rule), np.array(expertness, float))


def seen(steps, now=0, states=3, **sharing):
    recorder = Recorder(states, 2, Sharing(**{"decay": 1, **sharing}))
    for step in steps:
        recorder.record(*step)
    return recorder.experience(now)


@pytest.mark.parametrize(
    ("rule", "expertness", "expected"),
    [
        ("none", (1, 2), [[1, 0], [0, 1]]),
        ("average", (1, 9), [[0.5, 0.5]] * 2),
        ("learn-from-all", (1, 3), [[0.25, 0.75]] * 2),
        ("learn-from-all", (-4, -3, -1), [[0, 0.25, 0.75]] * 3),
        ("learn-from-all", (0, 0), [[1, 0], [0, 1]]),
        ("learn-from-experts", (1, 4, 2), [[0, 0.75, 0.25], [0, 1, 0], [0, 1, 0]]),
        ("learn-from-experts", (5, 5, 1), [[1, 0, 0], [0, 1, 0], [0.5, 0.5, 0]]),
        ("most-expert", (1, 4, 2), [[0, 1, 0]] * 3),
        ("most-expert", (5, 5, 1), [[1, 0, 0], [0, 1, 0], [0.5, 0.5, 0]]),
    ],
)
def test_weights_worked_out_on_paper(rule, expertness, expected):
    assert weights(rule, *expertness) == pytest.approx(np.array(expected))


@pytest.mark.parametrize("rule", weightings.BUILT_IN)
def test_weights_are_never_negative_and_sum_to_one(rule):
    rng = np.random.default_rng(0)
    for scale in (1.0, 1e-320, 1e100):
        for agents in (1, 2, 3, 7) * 10:
            matrix = weights(rule, *(scale * rng.integers(-3, 6, agents)))
            assert matrix.min() >= 0
            assert matrix.sum(axis=1) == pytest.approx(1)


def test_learn_from_experts_is_the_reports_formula():
    expertness = np.random.default_rng(0).normal(size=12)
    lead = np.maximum(expertness[None, :] - expertness[:, None], 0)
    lead[expertness.argmax(), expertness.argmax()] = 1
    expected = lead / lead.sum(axis=1, keepdims=True)
    assert weights("learn-from-experts", *expertness) == pytest.approx(expected)


@pytest.mark.parametrize("rule", EXPERT_RULES)
@pytest.mark.parametrize("impressibility", [1, 0.3])
def test_expert_rules_never_change_a_states_most_expert_agent(rule, impressibility):
    rng = np.random.default_rng(0)
    tables, expertness = rng.normal(size=(4, 5000, 4)), rng.integers(4, size=(4, 5000)) * 1.1
    brought = [Contribution(t, expertness=e) for t, e in zip(tables, expertness, strict=True)]
    merged = merge(Sharing(rule=rule, impressibility=impressibility), brought, None, 0.9)
    unchanged = (np.array(merged) == tables).all(axis=-1)
    assert np.array_equal(unchanged, expertness == expertness.max(axis=0))


def test_impressibility_is_the_part_taken_from_others():
    brought = [Contribution(np.full((1, 1), q), expertness=np.array([q])) for q in (10.0, 20.0)]
    assert np.ravel(
        merge(Sharing(rule="discounted-experts", impressibility=0.3), brought, None, 0.9)
    ).tolist() == [13, 20]
    assert sources(
        Sharing(rule="discounted-experts", impressibility=0.3), brought, None, 2
    ).tolist() == [pytest.approx([0.35, 0.65])]


@pytest.mark.parametrize("rule", ["average", "learn-from-all", *EXPERT_RULES])
def test_stretches_that_nobody_visited_merge_like_any_other(rule):
    random = np.random.default_rng(0)
    tables, expertness = np.zeros((16, 5000, 4)), np.zeros((16, 5000))
    tables[3, 1500], tables[5, 3500], expertness[2, 3400:3600] = 1, 2, random.random(200)
    brought = [Contribution(t, expertness=e) for t, e in zip(tables, expertness, strict=True)]
    at_once = weightings.weighting_named(rule)(expertness, tables)
    assert (np.array(merge(Sharing(rule=rule), brought, None, 0.9)) == at_once).all()
    leads = sources(Sharing(rule=rule), brought, None, 16)[:, 2] > 0.07
    assert np.array_equal(leads, (expertness[2] > 0) & (rule != "average"))


def test_a_recorder_takes_trials_in_any_order_but_none_from_the_future():
    steps = [(trial, 0, 0, 1.0, 1, False) for trial in (1, 3, 0, 3)]
    experience = seen(steps, now=4, decay=0.5)
    assert (experience.count.tolist(), experience.trials) == ([1 / 8 + 1 / 16 + 1], 11 / 16)
    with pytest.raises(InputError, match="it holds trial 3"):
        seen(steps, now=2)


@pytest.mark.parametrize(
    ("zone_of", "owners"), [(None, [0, 1, 1]), ([0, 0, 1], [0, 0, 1]), ([0, 0, 0], [1, 1, 1])]
)
def test_a_zone_goes_to_whoever_is_most_expert_over_all_of_it(zone_of, owners):
    expertness = np.array([[5.0, 0, 0], [1, 1, 4]])
    brought = [Contribution(np.full((3, 2), n * 1.0), None, e) for n, e in enumerate(expertness)]
    assert (
        merge(Sharing(rule="discounted-experts"), brought, zone_of, 0.9)[0][:, 0].tolist() == owners
    )
    assert np.array_equal(
        sources(Sharing(rule="discounted-experts"), brought, zone_of, 2), np.eye(2)[owners]
    )


def test_visits_weigh_each_action_apart():
    sharing = Sharing(rule="visits")
    first = seen([(0, 0, 0, -1, 0, False)] * 3 + [(0, 0, 1, -1, 0, False)], states=1)
    second = seen([(0, 0, 0, -1, 0, False)], states=1)
    brought = [
        condense(sharing, np.full((1, 2), q), each) for q, each in ((4.0, first), (8.0, second))
    ]
    assert merge(sharing, brought, None, 0.9)[1].tolist() == [[5, 4]]


def test_every_measure_on_two_short_trials():
    steps = [(0, 0, 0, -5, 0, False), (0, 0, 1, -1, 1, False), (0, 1, 1, 100, 2, True)]
    experience = seen([*steps, (1, 0, 0, 2, 2, True)], now=2)
    assert {name: measure_named(name)(experience).tolist() for name in MEASURES} == {
        "absolute": [8, 100, 0],
        "normal": [-4, 100, 0],
        "positive": [2, 100, 0],
        "negative": [6, 0, 0],
        "gradient": [-4, 100, 0],
        "average-move": [0.5] * 3,
    }


def test_an_idle_agents_expertness_fades_on_the_worlds_clock():
    experience = seen([(0, 0, 0, -8, 0, False)], now=3, decay=0.5)
    assert measure_named("absolute")(experience)[0] == 1


def test_planning_joins_what_different_agents_saw():
    first = seen([(0, 0, 0, -1, 1, False), (0, 0, 1, -5, 0, False)])
    second = seen([(0, 1, 0, 10, 2, True)])
    assert plan([first, second], 0.5, 1) == pytest.approx(np.array([[4, -3], [10, 0], [0, 0]]))
    assert plan([first, second], 0.5, 3) == pytest.approx(np.array([[4, -17], [10, 0], [0, 0]]))
    brought = [Contribution(np.zeros((3, 2)), each) for each in (first, second)]
    assert merge(Sharing(rule="pooled"), brought, None, 0.5)[0][0, 0] == pytest.approx(4)
    assert merge(Sharing(rule="replan"), brought, None, 0.5)[0][0, 0] == -1


def test_planning_trusts_recent_observations_more():
    steps = [(0, 0, 0, 10, 1, True), (2, 0, 0, 0, 0, False)]
    # It ends with chance 1/5, and otherwise starts over: q = 2 + 0.8 * 0.5 * q.
    assert plan([seen(steps, now=2, decay=0.5)], 0.5, 1)[0, 0] == pytest.approx(2 / 0.6)


def test_planning_with_nothing_observed():
    assert not plan([seen([])], 0.9, 3).any()
