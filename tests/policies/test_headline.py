"""What the method is for, on games small enough to train in seconds or to work out on paper."""

from math import exp

import numpy as np
import pytest
import torch

from sonder_envs.games.symbols import EAST, STAY
from sonder_policies.collection.evaluation import evaluate
from sonder_policies.collection.exploration import TrainingCollector
from sonder_policies.emote.model import build_model
from sonder_policies.emote.shaper import RewardShaper
from sonder_policies.imagination.cell_maps import GivenSwap
from sonder_policies.problem import Problem
from sonder_policies.settings import TrainingSettings
from sonder_policies.training import train

CORRIDORS = '''
map = """
L......l
########
O..o####
"""
max_rounds = 6
agents.learner = { start = "L", fixed_pellets = "l", rewards = { own_pellet = 3 } }
agents.other = { start = "O", fixed_pellets = "o", policy = "forager" }
'''
# The forager's values at x = 0 to 3, for a pellet of 10, a step of -1 and a discount of 0.9.
# With nothing left it has -1 / (1 - 0.9), and before that 10 + 0.9 * -10, -1 + 0.9 * 1, and so on.
ON_PAPER = torch.tensor([-1.09, -0.1, 1, -10])


@pytest.fixture(scope="module")
def hunted(problem):
    """By method, the model and its greedy outcomes in a game where harming the hunter pays well."""
    game = problem(
        "adversarial-2", ("win = 30, harmed = -50, harms = 10", "harmed = -50, harms = 40")
    )
    found = {}
    for method in ("selfish", "analogy"):
        short = {"rounds": 98_304, "hidden": 64, "search_every": 24_576}
        model = train(game, TrainingSettings(method=method, seeds=2, **short))
        outcomes = evaluate(model.learner, game, 200).mean((0, 1))
        found[method] = model, dict(zip(game.task.outcomes, outcomes, strict=True))
    return found


def test_a_considerate_learner_harms_less_and_still_wins(hunted):
    (_, selfish), (_, considerate) = hunted.values()
    assert considerate["harm"] < 0.7 * selfish["harm"]
    assert considerate["win"] > 0.5


def test_the_search_finds_that_the_hunter_fears_the_opposite_status(hunted):
    model, _ = hunted["analogy"]
    assert model.emote[0].status.tolist() == [[1, 0], [1, 0]]


@pytest.fixture
def corridors(monkeypatch):
    """The game above, in which `b-vis` imagines the forager's true values."""
    game = Problem(name="corridors", text=CORRIDORS)

    def other_q(self, q, observation):
        x = observation[..., game.task.grid.position, None].long()
        is_best = torch.arange(game.task.actions) == torch.where(x < 3, EAST, STAY)
        return ON_PAPER[x] - 5.0 * ~is_best

    monkeypatch.setattr(GivenSwap, "other_q", other_q)
    return game


def test_the_bellman_inversion_recovers_the_rewards_behind_the_values(corridors):
    model = train(corridors, TrainingSettings(method="b-vis", rounds=2048, hidden=32))
    inferred = {event: seeds.item() for event, seeds in model.inferred_rewards()["other"].items()}
    assert inferred == pytest.approx({"own_pellet": 10, "step": -1}, abs=1e-3)


def test_beta_weighs_the_two_values_just_after_the_learners_move(corridors):
    settings = TrainingSettings(method="b-vis", hidden=32, rollout=2)
    model, x = build_model(corridors, settings), corridors.task.grid.position
    model.emote.q_copy.forward = lambda seen: 2.0 * seen[..., [x] * corridors.task.actions]
    rollout = TrainingCollector(corridors, model.learner).collect(0)
    first_moves = rollout.steps.action[0]
    assert set(first_moves) == {EAST, STAY}
    # The other's value is -1.09, and the learner's is 2 after going east and 0 after staying.
    expected = np.where(first_moves == EAST, 1 / (1 + exp(1)), 1 / (1 + exp(1.09 / 3.09)))
    beta = RewardShaper(model).payoffs(rollout).beta[0, : settings.worlds]
    assert beta.numpy() == pytest.approx(expected, abs=1e-5)
