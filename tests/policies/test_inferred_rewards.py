"""What is inferred and paid, against figures that can be worked out on paper."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from pettingzoo import ParallelEnv

from sonder.training.resolver import resolve_problem
from sonder_envs.games.symbols import EVENTS, OTHERS_PELLET
from sonder_policies.agent import Agent
from sonder_policies.collection.exploration import TrainingCollector
from sonder_policies.emote.model import build_model
from sonder_policies.layers import Numbers, Perceptron
from sonder_policies.optimizer import make_optimizer
from sonder_policies.settings import TrainingSettings
from sonder_policies.training import train


class Payday(ParallelEnv):
    """Both agents are paid 1 at one step of an episode, whatever they do."""

    possible_agents = ("a", "b")

    def __init__(self, length=16, paid_at=15):
        self.length, self.paid_at = length, paid_at

    def observation_space(self, name):
        return spaces.Box(0, 1, (1,))

    def action_space(self, name):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents, self.time = ["a", "b"], 0
        return self.each(np.float32([0])), self.each({})

    def step(self, actions):
        paid, self.time = float(self.time == self.paid_at), self.time + 1
        over, seen = self.time == self.length, np.float32([self.time / self.length])
        self.agents = [] if over else self.agents
        return tuple(map(self.each, (seen, paid, over, False, {})))

    def each(self, value):
        return dict.fromkeys("ab", value)


@pytest.fixture
def payday(monkeypatch):
    monkeypatch.setattr(np, "Payday", Payday, raising=False)
    return lambda **arguments: resolve_problem(
        "numpy:Payday", {"b": "random"}, {"learner": "a", "env_arguments": arguments}
    )


@pytest.mark.parametrize(("length", "paid_at"), [(16, 15), (16, 0), (50, 3)])
def test_the_mean_reward_does_not_depend_on_when_it_is_paid(payday, length, paid_at):
    settings = TrainingSettings(method="oracle", rounds=12_000, hidden=32, replays=0.25)
    inferred = train(payday(length=length, paid_at=paid_at), settings).inferred_rewards()["b"]
    assert inferred["per_transition"] == pytest.approx([1 / length], rel=0.02)
    assert inferred["step"] == [0]


def test_the_default_method_trains_on_vectors(payday):
    model = train(payday(), TrainingSettings(rounds=2048, hidden=32))
    assert model.emote[0].network.last.abs().max() > 0


def test_an_event_that_happens_twice_in_a_round_is_paid_twice(problem):
    game, settings = problem("three-agents"), TrainingSettings(method="oracle", hidden=32)
    model = build_model(game, settings)
    rollout = TrainingCollector(game, model.learner).collect(0)
    rollout.moves.events[0, 0] = 0
    rollout.moves.events[0, 0, [0, 2], 1] = OTHERS_PELLET
    model.inference.weights[0, 0, EVENTS.index("others_pellet")] = 7
    assert Agent(model).shaper.payoffs(rollout).inferred[0, 0, 0] == 14


def test_a_network_trains_at_any_learning_speed():
    network = Perceptron(Numbers(2), 32, 1, [0], "own")
    network.learning_speed, before = 30, network.last.detach().clone()
    make_optimizer(network, 1e-3).minimize(network(torch.ones(1, 4, 2)).sum())
    assert (network.last - before).abs().max().item() == pytest.approx(0.03, rel=1e-3)
