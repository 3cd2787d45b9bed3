import numpy as np
import pytest

from rings import LEFT, RIGHT, SHAPE, STATES, near, ring, seen, shared
from sonder_cluster.tabular.exchange import Exchange
from sonder_envs.errors import InputError
from sonder_envs.inputs import validate
from sonder_policies.tabular.experience import Recorder
from sonder_policies.tabular.merging import Contribution
from sonder_policies.tabular.planning import plan
from sonder_policies.tabular.settings import RULES, Sharing
from sonder_policies.tabular.unknowns import GUESSED


def solved(walk):
    return pytest.approx(plan([seen(walk)], 0.9, 3), abs=1e-5)


def test_in_a_steady_world_like_agents_pool_everything_and_forget_nothing():
    random = np.random.default_rng(0)

    def slippery(states):
        for trial, state, action, *_ in ring(states=states, trials=range(40)):
            target = (state + (1 if action != (random.random() < 0.2) else -1)) % STATES
            yield trial, state, action, -1.0, target, target == 0

    team = [seen(slippery(states)) for states in (range(16), range(8, 24), range(24))]
    service = shared(*team, seen())
    assert service.table(3) == pytest.approx(plan(team, 0.9, 3), abs=1e-5)
    assert service.warning is None
    assert (service.trust().weight == 1).all()


def test_agents_with_different_goals_share_the_map_and_keep_their_goals():
    service = shared(seen(ring(goal=3, states=range(8))), seen(ring(goal=15)), seen(ring(goal=20)))
    for agent, goal in enumerate((3, 15, 20)):
        others = np.arange(STATES) != goal
        best = plan([seen(ring(goal))], 0.9, 3)
        assert service.table(agent)[others] == pytest.approx(best[others], abs=1e-5)
    assert (service.trust().camp.tolist(), service.trust().task.tolist()) == ([0] * 3, [0, 1, 2])


def test_a_peer_is_left_out_only_where_it_differs():
    ours = seen(ring(states=[*range(19), 23]))
    service = shared(ours, ours, seen(ring(turned=range(3, 6))))
    assert service.table(0) == solved(ring())
    assert service.table(2) == solved(ring(turned=range(3, 6)))
    weight = service.trust().zones[1]
    assert (weight[3:6] == 0).all()
    assert (weight[11:17] > 0.5).all()


def test_a_false_shortcut_is_left_out_even_where_nobody_can_check_it():
    def lies(states):
        return [(trial, state, LEFT, 10.0, 0, True) for trial in range(30) for state in states]

    ours = seen(ring(states=[*range(13), *range(14, 24)]))
    service = shared(ours, ours, seen(ring(), lies([5, 13])))
    assert service.table(0)[[5, 13], LEFT].max() < 5


@pytest.mark.parametrize("by_one_agent", [True, False])
def test_a_way_that_has_shut_is_forgotten_and_the_rest_is_kept(by_one_agent):
    before, after = ring(trials=range(50)), ring(states=[4], trials=range(50, 56), shut=3)
    service = shared(seen(before, after)) if by_one_agent else shared(seen(before), seen(after))
    assert service.table(0)[4:].argmax(axis=1).tolist() == [RIGHT] * 20
    assert np.flatnonzero(service.trust().changed).tolist() == [4]


def tries(trials, target, times):
    return [(trial, 4, LEFT, -1.0, target, False) for trial in trials for _ in range(times)]


def test_a_burst_of_failures_counts_among_old_slips():
    walk = tries([0, 1], 4, 1) + tries(range(2, 20), 3, 3) + tries([20], 4, 30) + tries([99], 4, 1)
    assert shared(seen(walk)).trust().changed[4]


def test_a_peer_that_never_tried_again_does_not_hide_that_a_way_has_shut_again():
    earlier = list(ring(trials=range(10), shut=3)) + list(ring(trials=range(10, 60)))
    team = seen(earlier), seen(earlier, tries([60], 4, 12), tries([90], 4, 1))
    assert shared(team[0], team[0]).table(0)[4].argmax() == LEFT
    for order in (team, team[::-1]):
        assert shared(*order).table(0)[4].argmax() == RIGHT


def test_a_wall_that_only_one_agent_meets_is_not_a_change():
    through = seen(ring(trials=range(50)))
    service = shared(through, through, seen(ring(trials=range(10, 40), shut=3)))
    assert (service.table(0)[4].argmax(), service.table(2)[4].argmax()) == (LEFT, RIGHT)


def test_a_goal_that_has_moved_is_forgotten():
    both = seen(ring(goal=0, trials=range(40)), ring(goal=12, trials=range(40, 48)))
    assert shared(both, both).table(0)[1:12].argmax(axis=1).tolist() == [RIGHT] * 11


def test_noise_in_rewards_is_no_difference_and_a_steady_gap_is():
    team = [seen(ring(noise=0.5, seed=seed)) for seed in range(3)]
    team[2] = team[2]._replace(reward=team[2].reward - 3)
    assert shared(*team).trust().task.tolist() == [0, 0, 1]


def test_an_experience_made_by_hand_needs_no_timing():
    assert shared(seen(ring())._replace(timing=None), seen()).table(1) == solved(ring())
    whole = seen(ring())
    with pytest.raises(InputError, match="timing has the shape"):
        shared(whole._replace(timing=whole.timing[1:]))


@pytest.mark.parametrize("rule", RULES)
def test_every_rule_says_when_tasks_plainly_differ(rule, caplog):
    sharing = Sharing(rule=rule)
    first, second = (seen(ring(goal), sharing=sharing) for goal in (0, 9))
    assert shared(first, first, sharing=sharing).warning is None
    assert not caplog.text
    assert "agents 0 and 2 plainly differ" in shared(first, first, second, sharing=sharing).warning
    assert "plainly differ" in caplog.text


@pytest.mark.parametrize(("goal", "differ"), [(0, False), (12, True)])
def test_bare_tables_can_show_it_too(goal, differ):
    service = Exchange(2, SHAPE)
    for agent, own in enumerate((0, goal)):
        service.submit(agent, Contribution(plan([seen(ring(own))], 0.9, 1)))
    assert bool(service.share()) == differ


@pytest.mark.parametrize(
    ("given", "rule"),
    [
        ({}, "trusted"),
        ({"impressibility": 0.5}, "trusted"),
        ({"expertness": "absolute"}, "discounted-experts"),
        ({"zones": "global"}, "discounted-experts"),
        ({"decay": 0.9}, "discounted-experts"),
    ],
)
def test_the_default_follows_the_settings(given, rule):
    assert Sharing(**given).rule == rule


def test_trusted_has_no_decay_to_tune():
    with pytest.raises(InputError, match="trusted takes no decay"):
        validate(Sharing, {"rule": "trusted", "decay": 0.9}, "")


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (None, None, [2, 2]),  # average
        ([[1]], [[3]], [3, 3]),  # visits
        ([3], [1], [0, 0]),  # discounted-experts
        ([[1]], [3], [4, 4]),
        ([[1]], None, [2, 2]),
    ],
)
def test_without_a_rule_tables_get_the_best_one_that_they_can_feed(first, second, expected):
    service = Exchange(2, (1, 1))
    for agent, expertness in enumerate((first, second)):
        service.submit(agent, Contribution(np.full((1, 1), 4.0 * agent), expertness=expertness))
    service.share()
    assert [service.table(agent).item() for agent in range(2)] == expected
    with pytest.raises(InputError, match="no trust to report"):
        service.trust()


def test_agents_that_never_met_each_others_goals_take_nothing_from_each_other():
    service = shared(seen(near(4)), seen(near(16)))
    assert service.trust().task.tolist() == [0, 1]
    for agent, goal in enumerate((4, 16)):
        assert service.table(agent) == pytest.approx(shared(seen(near(goal))).table(0))
    assert service.doubted().tolist() == [[0, 0], [1, 1]]
    assert service.trust().weight.tolist() == [[1, 0], [0, 1]]


def test_a_pit_that_both_have_fallen_into_is_no_sign_of_one_task():
    pit = [(0, 9, RIGHT, -20.0, 10, True)]
    assert shared(seen(near(4), pit), seen(near(16), pit)).trust().task.tolist() == [0, 1]


@pytest.mark.parametrize(("other", "tasks"), [(4, [0, 0]), (16, [0, 1])])
def test_a_prize_that_ends_nothing_needs_evidence_too(other, tasks):
    walks = ([(*step[:5], False) for step in near(goal)] for goal in (4, other))
    service = shared(*map(seen, walks))
    assert service.trust().task.tolist() == tasks
    assert service.table(0)[15, RIGHT] < service.table(0)[3, RIGHT]


def test_one_goal_in_common_is_not_enough_for_another_unless_most_agents_take_either():
    either = seen(near(4), near(10))
    assert shared(either, seen(near(4))).trust().task.tolist() == [0, 1]
    assert shared(either, either, seen(near(4))).trust().task.tolist() == [0, 0, 0]
    # No known move joins these two, so one cannot lure the agent from the other.
    assert shared(seen(near(4), near(16)), seen(near(4))).trust().task.tolist() == [0, 0]


def test_an_agent_with_only_a_peers_lesser_prize_is_told_of_the_greater():
    def lesser(goal):
        return [(*step[:3], 1.0 if step[5] else step[3], *step[4:]) for step in near(goal)]

    both = seen(near(4), lesser(10))
    service = shared(both, seen(lesser(10)))
    assert service.table(1)[5, LEFT] == pytest.approx(10)
    assert (service.table(1)[4] == GUESSED).all()
    assert shared(both, seen(lesser(18))).trust().task.tolist() == [0, 1]


@pytest.mark.parametrize(("impressibility", "row"), [(0.5, GUESSED), (0, 0)])
def test_a_guess_is_marked_for_any_agent_that_heeds_it(impressibility, row):
    service = shared(seen(near(4)), seen(), sharing=Sharing(impressibility=impressibility))
    assert service.table(1)[4].tolist() == [row, row]


def test_a_state_in_which_trials_begin_and_end_is_no_guess():
    hands = [(0, 3, LEFT, -1.0, 3, True), (1, 3, RIGHT, 5.0, 3, True)]
    assert shared(seen(hands), seen()).table(1)[3, RIGHT] == 5


def test_agents_that_have_seen_nothing_are_not_said_to_have_a_task_each():
    assert not shared(seen(), seen()).doubted().any()


def test_what_nobody_tried_is_worth_a_little_less_than_the_plan():
    table = shared(seen(near(4))).table(0)
    planned = plan([seen(near(4))], 0.9, 3)
    assert table[1:8].max(axis=1) == pytest.approx(planned[1:8].max(axis=1))
    assert table[12] == pytest.approx(0.9 * planned[1].max())


def test_an_agent_that_is_cut_off_from_its_goal_starts_afresh():
    walled_in = [(0, 12, action, -1.0, 12, False) for action in (LEFT, RIGHT)]
    table = shared(seen(near(4), walled_in)).table(0)
    assert table[12].tolist() == table[18].tolist()


def test_many_one_way_moves_into_one_state_are_not_taken_on_one_agents_word():
    ours = seen(near(0, 5))
    lies = [(0, state, LEFT, 10.0, 0, True) for state in (9, 12, 15)]
    service = shared(ours, seen(ring(states=[n for n in range(24) if n not in (9, 12, 15)]), lies))
    assert service.trust().camp.tolist() == [0, 1]
    assert service.table(0)[[9, 12, 15], LEFT].max() < 5


def masked_walk(sharing, legal, states=range(1, STATES)):
    recorder = Recorder(*SHAPE, sharing)
    for trial, state, action, _, target, ended in ring(states=states):
        if legal[action]:
            recorder.record(trial, state, action, -1.0, target, ended, action_mask=legal)
    return recorder.experience(100)


@pytest.mark.parametrize("rule", ["trusted", "pooled", "replan"])
def test_a_plan_does_not_count_on_a_masked_action(rule):
    sharing = Sharing(rule=rule)
    table = shared(masked_walk(sharing, [1, 0]), sharing=sharing).table(0)
    assert table[1:4, LEFT] == pytest.approx([-1, -1.9, -2.71])


def test_nor_on_one_that_only_a_peer_is_allowed():
    service = shared(masked_walk(Sharing(), [1, 0]), masked_walk(Sharing(), [1, 1]))
    assert service.table(0)[23, LEFT] == pytest.approx(-(1 - 0.9**23) / 0.1)
    assert service.table(1)[23, RIGHT] == pytest.approx(-1)
