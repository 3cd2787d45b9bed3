"""Games in which several learn: their rollouts, outcomes, state and scripts."""

import numpy as np
import pytest

import sonder_envs
from sonder_envs.errors import InputError
from sonder_envs.games.game import Game, load_game
from sonder_envs.games.outcomes import equality
from sonder_envs.games.worlds import GameWorlds, ScriptActor
from sonder_envs.opening import open_environment
from sonder_envs.source import EnvSource

TEAMS = ["coins", "harvest", "clean-up", "tastes"]


def short(name, rounds=60):
    game = load_game(name)
    return Game(game.text.replace(f"= {game.file.max_rounds}\n", f"= {rounds}\n"), name)


def play(worlds, rounds, *scripts):
    """The last script takes all the later seats too."""
    rollout = worlds.new_rollout(rounds, moves=True)
    for row in range(rounds):
        for turn in worlds.round(rollout, row):
            turn.take(ScriptActor(scripts[min(turn.seat, len(scripts) - 1)]).act(turn))
    return rollout


def outcomes(name, *scripts):
    worlds = GameWorlds(game := load_game(name), range(4))
    last = play(worlds, game.file.max_rounds, *scripts).steps.outcome[-1]
    return dict(zip(worlds.task.outcomes, last.mean(0), strict=True))


@pytest.mark.parametrize("name", TEAMS)
def test_every_seats_transitions_are_those_of_a_plain_loop(name):
    game = short(name)
    worlds, env = GameWorlds(game, [7]), sonder_envs.env(game)
    rollouts = [play(worlds, rounds, "defector", "random") for rounds in (25, 35, 60)]
    columns = map(np.concatenate, zip(*(each.moves for each in rollouts), strict=True))
    moves, task = rollouts[0].moves._make(columns), worlds.task
    rows = {
        agent: iter(np.flatnonzero(moves.action[:, 0, seat] >= 0))
        for seat, agent in enumerate(task.agents)
    }
    for seed in (7, None):
        env.reset(seed)
        last = {}
        for agent in env.agent_iter():
            seen, reward, _, truncated, info = env.last()
            if place := last.get(agent):
                assert (moves.next_observation[place] == seen["observation"]).all()
                assert (moves.next_legal[place] == seen["action_mask"]).all()
                assert moves.reward[place] == reward
                counts = [info["events"].count(event) for event in task.named_events]
                assert moves.amounts[place].tolist() == counts
            if not truncated:
                last[agent] = place = (next(rows[agent]), 0, task.agents.index(agent))
                assert (moves.observation[place] == seen["observation"]).all()
            env.step(None if truncated else moves.action[place])
    assert not any(list(left) for left in rows.values())
    for seat, agent in enumerate(game.agents):
        table = [agent.rewards.get(event, 0) for event in task.named_events]
        assert (moves.amounts[:, :, seat] @ table == moves.reward[:, :, seat]).all()
    assert task.alike == (name != "tastes")


@pytest.mark.parametrize("name", TEAMS)
def test_a_restored_state_goes_on_exactly_and_a_damaged_one_is_refused(name):
    worlds, again = GameWorlds(short(name), range(3)), GameWorlds(short(name), range(3, 6))
    worlds.stagger([0.1, 0.5, 1])
    scripts = ("defector", "turncoat" if name == "tastes" else "harsh-reciprocator", "random")
    play(worlds, 20, *scripts)
    state = worlds.get_state()
    again.restore(state)
    one, other = (play(each, 70, *scripts) for each in (worlds, again))
    np.testing.assert_equal([one.steps, one.moves], [other.steps, other.moves])
    (state["open"]["observation"] if name == "tastes" else state["extras"])[:] = 200
    with pytest.raises(ValueError, match="out of range"):
        again.restore(state)


@pytest.mark.parametrize("name", ["coins", "tastes"])
def test_staggering_cuts_the_first_episodes_alone(name):
    worlds = GameWorlds(short(name), range(3))
    worlds.stagger([0, 0.5, 1])
    steps = play(worlds, 120, "random").steps
    assert [np.flatnonzero(each).tolist() for each in steps.ended.T] == [
        [0, 60],
        [29, 89],
        [59, 119],
    ]
    assert np.isnan(steps.outcome[steps.ended][:3]).all()
    assert (steps.outcome[steps.ended][3:, 0] == 60).all()
    assert not steps.terminated.any()


def test_each_seat_and_round_has_draws_of_its_own():
    worlds = GameWorlds(load_game("harvest"), range(5))
    rollout, draws = worlds.new_rollout(3), []
    for row in range(3):
        for turn in worlds.round(rollout, row):
            assert turn.first.tolist() == [row == 0] * 5
            draws.extend(turn.draws)
            turn.take(np.zeros(5, np.int8))
    assert len(set(draws)) == 3 * 7 * 5


def test_equality_is_the_usual_figure_and_stays_in_range():
    returns = np.array([[5, 5], [3, 1], [4, 0], [0, 0], [9, -9], [-3, -1]])
    assert equality(returns).tolist() == [1, 0.75, 0.5, 1, 0.5, 0.75]


@pytest.mark.parametrize(
    ("name", "least", "most"),
    [("coins", 145, 30), ("harvest", 700, 100), ("clean-up", 2500, 0), ("tastes", 410, 340)],
)
def test_cooperators_earn_more_together_than_defectors(name, least, most):
    assert outcomes(name, "cooperator")["team_return"] > least
    assert outcomes(name, "defector")["team_return"] <= most


def test_a_defector_gains_from_a_cooperator_and_not_from_reciprocators():
    def earned(own, partner):
        return outcomes("coins", own, partner)["return/first"]

    fair = earned("cooperator", "cooperator")
    assert earned("defector", "cooperator") > earned("turncoat", "cooperator") > fair
    for partner in ("harsh-reciprocator", "generous-reciprocator"):
        assert earned("cooperator", partner) > 0.8 * fair
        assert earned("defector", partner) < 0.4 * fair


def test_policies_and_learners_can_be_named_apart_from_the_file():
    source, _ = open_environment("coins", {"first": "defector"}, {})
    stored = EnvSource(**source.model_dump())
    assert (stored.task.learners, stored.policies) == ([1], {})
    assert list(stored.vector_env(np.arange(2)).scripts) == [0]
    assert "team_return" in stored.task.outcomes
    both, _ = open_environment("meadow", {}, {"learner": ["learner", "other"]})
    assert both.task.learners == [0, 1]
    assert "seating" not in open_environment("meadow", {}, {"learner": "learner"})[0].model_dump()
    for others, options, message in [
        ({}, {"learner": "first"}, "'second' does not learn, so it needs --other"),
        ({"third": "random"}, {}, "unknown agent 'third'"),
        ({"first": "defecter"}, {}, "did you mean 'defector'"),
        ({"first": "hunter"}, {}, "hunter needs moves in turn"),
        ({"first": "random"}, {"learner": "first"}, "cannot both"),
        ({"first": "random", "second": "random"}, {}, "all have one"),
    ]:
        with pytest.raises(InputError, match=message):
            open_environment("coins", others, options)
