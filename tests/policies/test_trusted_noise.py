"""`trusted` takes no luck for a finding."""

import numpy as np
import pytest

from rings import LEFT, RIGHT, SHAPE, STATES, near, ring, seen, shared
from sonder_policies.tabular.experience import Recorder
from sonder_policies.tabular.noise import shrunk
from sonder_policies.tabular.settings import Sharing


def test_means_are_shrunk_by_the_share_of_their_spread_that_is_noise():
    # The means' variance is 4, of which 1 is noise.
    assert shrunk(np.array([3.0, 5, 7]), np.ones(3)) == pytest.approx([3.5, 5, 6.5])


@pytest.mark.parametrize("cliff", [0, -100])
def test_a_loop_that_paid_by_luck_does_not_keep_the_agent_from_its_goal(cliff):
    steps = ring(states=range(8), trials=range(2), noise=3)
    table = shared(seen((*s[:3], s[3] + cliff * (s[4] == 8), *s[4:]) for s in steps)).table(0)
    assert (table[1:7, LEFT] > table[1:7, RIGHT]).all()


def test_noise_is_no_prize_that_two_agents_have_in_common():
    walks = (near(goal, reach=7, noise=1, seed=goal) for goal in (4, 16))
    service = shared(*(seen((*step[:5], False) for step in walk) for walk in walks))
    assert service.trust().task.tolist() == [0, 1]


def test_a_rare_ending_that_one_agent_met_is_no_other_task():
    def unlucky(*places):
        return [(12, state, RIGHT, -1.0, state + 1, True) for state in places]

    team = seen(near(4, 5), unlucky(1, 12)), seen(ring(4), unlucky(2))
    assert shared(*team).warning is None


def test_like_agents_are_not_doubted_where_an_action_has_many_outcomes():
    def draws(seed, lowest=0):
        random = np.random.default_rng(seed)
        for trial, state, action, *_ in ring(trials=range(4)):
            target = lowest + random.integers(12) if action == RIGHT else state
            yield trial, state, action, -1.0, int(target), False

    team = [seen(draws(seed)) for seed in range(4)]
    assert shared(*team).trust().camp.tolist() == [0, 0, 0, 0]
    assert shared(*team, seen(draws(4, lowest=12))).trust().camp.tolist() == [0, 0, 0, 0, 1]


def test_a_mask_that_varies_in_one_state_leaves_the_others_and_parts_no_tasks():
    def walk(*extra):
        recorder = Recorder(*SHAPE, Sharing())
        for state, action, mask in [*((n, LEFT, [1, 0]) for n in range(1, STATES)), *extra]:
            target = state + (1 if action == RIGHT else -1)
            recorder.record(0, state, action, -1.0, target, target == 0, action_mask=mask)
        return recorder.experience(1)

    service = shared(walk((9, RIGHT, [1, 1])), walk())
    assert service.warning is None
    assert service.table(0)[1:4, LEFT] == pytest.approx([-1, -1.9, -2.71])
