"""A PettingZoo environment's events count as a game's do."""

import numpy as np
import pytest
from gymnasium import spaces
from pettingzoo import ParallelEnv
from pettingzoo.utils import parallel_to_aec

from sonder.training.resolver import resolve
from sonder_envs import InputError
from sonder_envs.events import events_in
from sonder_policies.agent import Agent
from sonder_policies.collection.exploration import TrainingCollector
from sonder_policies.emote.model import build_model
from sonder_policies.training import train


class Mine(ParallelEnv):
    """Action 1 digs up some gold, and action 2 hits a rock. Gold pays a 1, and b 3."""

    possible_agents, render_mode = ("a", "b"), None

    def __init__(self, listed=None):
        self.metadata = {"events": listed} if listed else {}

    def observation_space(self, name):
        return spaces.Discrete(1)

    def action_space(self, name):
        return spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        self.agents, self.time, self.random = ["a", "b"], 0, np.random.default_rng(seed)
        return dict.fromkeys("ab", 0), {"a": {}, "b": {}}

    def step(self, actions):
        infos, rewards = {}, {}
        for name, price in zip("ab", (1, 3), strict=True):
            gold = self.random.random() * (actions[name] == 1)
            infos[name] = {"events": [[], {"gold": gold}, ["rock"]][actions[name]]}
            rewards[name] = [-0.5, price * gold, -2.0][actions[name]]
        self.time += 1
        self.agents = [] if self.time == 8 else self.agents
        flags = dict.fromkeys("ab", self.time == 8), dict.fromkeys("ab", False)
        return dict.fromkeys("ab", 0), rewards, *flags, infos


def mine(in_turns=False, listed=None):
    return parallel_to_aec(Mine(listed)) if in_turns else Mine(listed)


@pytest.fixture
def configured(monkeypatch):
    monkeypatch.setattr(np, "mine", mine, raising=False)
    options = {"learner": "a", "others": {"b": "random"}, "method": "oracle", "hidden": 32}
    options |= {"rounds": 2048, "worlds": 16}
    return lambda **arguments: resolve("numpy:mine", options | {"env_arguments": arguments})


@pytest.mark.parametrize("in_turns", [False, True])
@pytest.mark.parametrize("listed", [None, ["gold", "rock"]])
def test_a_reward_is_found_for_each_event(configured, in_turns, listed):
    config = configured(in_turns=in_turns, listed=listed)
    found = {
        k: v.item()
        for k, v in train(config.problem, config.settings).inferred_rewards()["b"].items()
    }
    if not listed:
        assert found.pop("per_transition") == pytest.approx((-0.5 + 1.5 - 2) / 3, abs=0.1)
    assert found == pytest.approx({"gold": 3, "rock": -2, "step": -0.5}, abs=1e-4)


@pytest.mark.parametrize("in_turns", [False, True])
def test_listed_events_are_paid_by_their_amounts(configured, in_turns):
    config = configured(in_turns=in_turns, listed=["gold", "rock"])
    assert config.problem.task.own_rewards == pytest.approx({"gold": 1, "rock": -2, "step": -0.5})
    agent = Agent(build_model(config.problem, config.settings))
    agent.model.inference.weights[:] = agent.model.inference.weights.new_tensor([3, -2, -0.5])
    rollout = TrainingCollector(config.problem, agent.learner).collect(0)
    paid = agent.shaper.payoffs(rollout).inferred.ravel()
    true = rollout.true_rewards(1) * rollout.decisions(1)[1]
    np.testing.assert_allclose(paid, true.reshape(16, -1, 16).sum(1).ravel(), atol=1e-5)


def test_an_event_that_is_not_listed_is_refused(configured):
    with pytest.raises(InputError, match="unknown event 'rock'"):
        configured(listed=["gold"])


@pytest.mark.parametrize(
    ("given", "amounts"),
    [
        ("hit", {"hit": 1}),
        (("hit", "hit", "step"), {"hit": 2}),
        ({"gold": np.float32(0.5), "won": np.True_, "note": "text"}, {"gold": 0.5, "won": 1}),
        ([{"kind": "log"}], {}),
        (7, {}),
    ],
)
def test_the_forms_that_events_take(given, amounts):
    assert events_in({"events": given}) == amounts
