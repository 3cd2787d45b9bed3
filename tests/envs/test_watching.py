"""A round recorded from outside must be the one that Sonder's own loop would have collected."""

import numpy as np
import pytest
from pettingzoo.utils.conversions import parallel_to_aec
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv, PettingZooEnv

import sonder_envs
from gifts import Gifts
from sonder_envs.adapters.vector_env import PettingZooVectorEnv
from sonder_envs.errors import InputError
from sonder_envs.games.game import load_game
from sonder_envs.games.worlds import GameWorlds
from sonder_envs.rllib import MultiAgentGame, recorded, watch_for
from sonder_envs.watching.records import RECORD, unpack

ROUNDS = 300


def collected(worlds):
    """Returns the rollout, and each seat's actions."""
    rollout, random = worlds.new_rollout(ROUNDS, True, True), np.random.default_rng(0)
    actions = {name: [] for name in worlds.task.agents}
    for turns in (worlds.start(), *(worlds.round(rollout, row) for row in range(ROUNDS))):
        for turn in turns:
            turn.take(chosen := random.integers(worlds.task.actions, size=1).astype(np.int8))
            actions[worlds.task.agents[turn.seat]].append(chosen.item())
    rollout.steps.outcome[:] = 0
    return rollout, actions


def watched(build, actions, seed, **wanted):
    watch = watch_for(build, "learner", {}, **wanted)
    env, records = recorded(build(), watch), []
    seen, _ = env.reset(seed=seed)
    while len(records) < ROUNDS:
        chosen = {name: (actions[name] or [0]).pop(0) for name in seen}
        seen, _, terminated, truncated, infos = env.step(chosen)
        records += [info[RECORD] for info in infos.values() if RECORD in info]
        if terminated["__all__"] or truncated["__all__"]:
            seen, _ = env.reset()
    return unpack(records, watch.blank)


def assert_same(found, expected):
    assert expected.steps.ended.any()
    for name in ("steps", "moves", "lookahead"):
        np.testing.assert_equal(getattr(found, name), getattr(expected, name), name)


@pytest.mark.parametrize("name", ["adversarial-1", "three-agents", "meadow", "learner second"])
@pytest.mark.parametrize("turn_based", [False, True])
def test_a_game_is_recorded_as_the_engine_records_it(name, turn_based, learner_second):
    game = learner_second if name == "learner second" else load_game(name)
    expected, actions = collected(GameWorlds(game, [5]))

    def build():
        return (
            PettingZooEnv(sonder_envs.env(game)) if turn_based else MultiAgentGame({"game": game})
        )

    assert_same(watched(build, actions, 5, looks_ahead=True), expected)


def turns():
    return parallel_to_aec(Gifts())


@pytest.mark.parametrize(
    ("make", "wrapper"), [(Gifts, ParallelPettingZooEnv), (turns, PettingZooEnv)]
)
@pytest.mark.parametrize("shows_rewards", [False, True])
def test_pettingzoo_is_recorded_as_the_adapter_records_it(make, wrapper, shows_rewards):
    def build():
        return wrapper(make())

    recipe = watch_for(build, "learner", {}).source.recipe
    recipe = recipe.model_copy(update={"function": f"{make.__module__}:{make.__name__}"})
    expected, actions = collected(PettingZooVectorEnv(recipe, np.array([5])))
    found = watched(build, actions, 5, shows_rewards=shows_rewards)
    assert expected.true_rewards(1).any()
    if not shows_rewards:
        expected.true_rewards(1)[:] = 0
    # The adapter leaves stale values in the rows that do not count.
    for column in expected.moves._replace(action=expected.moves.reward):
        column[expected.moves.action < 0] = 0
    assert_same(found, expected)


def test_a_game_whose_rewards_are_rescaled_is_refused():
    class Scaled(MultiAgentGame):
        def step(self, actions):
            seen, rewards, *rest = super().step(actions)
            return seen, {name: reward / 10 for name, reward in rewards.items()}, *rest

    with pytest.raises(InputError, match="changes the rewards"):
        watched(lambda: Scaled({"game": "assistive-1"}), {"learner": [], "other": []}, 0)


def test_planes_show_the_view():
    env = MultiAgentGame({"game": "assistive-1", "planes": True})
    planes, entries = env.reset(seed=0)[0]["learner"], env.match.observe(0)["observation"]
    assert env.observation_spaces["learner"].contains(planes)
    assert np.array_equal(planes[..., :7].argmax(-1).ravel(), entries[:25])
    assert np.array_equal(planes[4, 1, 9:] * 8, entries[27:])
