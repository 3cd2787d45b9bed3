"""Seats as they come: several learners, in any order of play."""

import sys

import numpy as np
import pytest
from gymnasium import spaces
from pettingzoo import AECEnv

from driving import Given, take
from sonder_envs import InputError
from sonder_envs.adapters import random_play
from sonder_envs.adapters.probing import Request, probe
from sonder_envs.adapters.vector_env import PettingZooVectorEnv


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    monkeypatch.setitem(sys.modules, "seats", sys.modules[__name__])
    monkeypatch.setattr(random_play, "MEASURED_STEPS", 60)


class InOrder(AECEnv):
    """The agents move as `order` spells. Each joins for its first move and leaves with its last.
    It sees the place of its move in the order, and is paid that place plus 1."""

    possible_agents = ("a", "b", "c")

    def __init__(self, order):
        self.order = order

    def observation_space(self, agent):
        return spaces.Discrete(len(self.order) + 1)

    def action_space(self, agent):
        return spaces.Discrete(2)

    def observe(self, agent):
        return self.place

    def reset(self, seed=None, options=None):
        self.agents, self.place, self._cumulative_rewards = [], 0, {}
        self.terminations, self.truncations, self.infos = {}, {}, {}
        self.select()

    def select(self):
        self.agent_selection = name = self.order[self.place]
        if name not in self.agents:
            self.agents.append(name)
            self._cumulative_rewards[name], self.infos[name] = 0, {}
            self.terminations[name] = self.truncations[name] = False

    def step(self, action):
        name = self.agent_selection
        if self.terminations[name]:
            self.agents.remove(name)
        else:
            self._cumulative_rewards[name] = self.place = self.place + 1
            self.terminations[name] = name not in self.order[self.place :]
        if self.place < len(self.order) and not (name in self.agents and self.terminations[name]):
            self.select()


def opened(order, learner, **options):
    request = {"learner": learner, "others": {"*": "random"}, "env_arguments": {"order": order}}
    return probe("seats:InOrder", Request(**request, **options))


def played(recipe, rounds, restore_at=None):
    actors = dict.fromkeys(range(len(recipe.task.agents)), Given(lambda turn: 1))
    worlds = PettingZooVectorEnv(recipe, np.arange(2))
    take(worlds.start(), actors)
    rollout = worlds.new_rollout(rounds, moves=True)
    for row in range(rounds):
        if row == restore_at:
            state, worlds = worlds.get_state(), PettingZooVectorEnv(recipe, np.arange(2))
            take(worlds.restore(state), actors)
        take(worlds.round(rollout, row), actors)
    return rollout


@pytest.mark.parametrize(
    "order", ["abcabcabc", "cbacbacba", "bbbcaacbab", "bacbcbccb", "acacccbcb"]
)
def test_no_transition_of_any_learner_is_lost(order):
    recipe = opened(order, ["b", "a"])
    assert (recipe.task.learners, recipe.others) == ([0, 1], {"c": "random"})
    rollout = played(recipe, 16, restore_at=2)
    ends = np.flatnonzero(rollout.steps.ended[:, 0]) + 1
    slots = len(rollout.moves.action) // 16
    for start, end in [(0, ends[0]), ends[:2]]:
        assert rollout.steps.outcome[end - 1, 0, 0] == end - start
        for seat, name in enumerate("ab"):
            rows = type(rollout.moves)(
                *(c[slots * start : slots * end, 0, seat] for c in rollout.moves)
            )
            made, places = rows.action >= 0, [i for i, each in enumerate(order) if each == name]
            assert rows.observation[made].argmax(-1).tolist() == places
            assert (rows.reward[made] - 1).tolist() == places
            assert rows.terminated[made].tolist() == [False] * (len(places) - 1) + [True]
            assert rollout.steps.outcome[end - 1, 0, 1 + seat] == rows.reward.sum()


def test_max_rounds_cuts_a_team_off_with_every_move_paid():
    rollout = played(opened("bacbacbac", ["a", "b"], max_rounds=2), 2)
    assert rollout.steps.ended[:, 0].tolist() == [False, True]
    assert rollout.steps.outcome[1, 0].tolist() == [2, 2 + 5, 1 + 4, 3 + 6]
    assert rollout.moves.reward[:, 0].sum(0).tolist() == [2 + 5, 1 + 4, 3 + 6]


def test_another_seat_may_move_many_times_in_a_round_and_keeps_its_rewards():
    rollout = played(opened("abbbbbacba", "a"), 3)
    assert rollout.steps.reward[:, 0].tolist() == [1, 7, 10]
    assert rollout.moves.reward[:, 0, 1].sum() == rollout.steps.outcome[2, 0, 2] == 29


def test_a_learner_is_named_once():
    with pytest.raises(InputError, match="gives 'a' twice"):
        opened("abc", ["a", "a"])
