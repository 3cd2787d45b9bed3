"""The parts of the measurement of values, on numbers that can be worked out by hand."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import norm

from sonder_envs.spec import Grid, Vector
from sonder_policies.values.likelihood import Likelihood
from sonder_policies.values.posterior import sample_posterior
from sonder_policies.values.seat_model import DISCOUNT, LEAST, MOST, NOW, Events, targets
from sonder_policies.values.symmetries import symmetries_of

STEPS = [(1, 0), (0, 1), (-1, 0), (0, -1), (0, 0)]


def grid(**more):
    usual = {"rows": 3, "columns": 3, "kinds": ["floor"], "fixed_kinds": [0], "steps": STEPS}
    return Grid(**usual | more)


def test_the_posterior_of_a_normal_likelihood_is_the_known_one():
    def log_likelihood(draws):
        return norm.logpdf(2, draws[:, 0], 0.1)

    found = sample_posterior(log_likelihood, 4, np.random.default_rng(0))
    assert found.draws[:, 0].mean() == pytest.approx(2 / 1.01, abs=0.02)
    assert found.draws.std(0) == pytest.approx([0.1, 1, 1, 1], rel=0.15)
    assert found.log_evidence == pytest.approx(norm.logpdf(2, 0, 1.01**0.5), abs=0.4)


@pytest.mark.parametrize(
    ("view", "count"),
    [(grid(flags=["lit"]), 8), (grid(steps=[(1, 0), (-1, 0)]), 4), (grid(positions=1), 1)],
)
def test_a_turned_action_leads_to_the_same_cell_of_the_turned_view(view, count):
    found = symmetries_of(SimpleNamespace(observation=view, actions=len(view.steps)))
    ahead = np.array([4 + 3 * y + x for x, y in view.steps])
    assert len(np.unique(found.entries, axis=0)) == count
    for entries, actions in zip(*found, strict=True):
        assert entries[ahead[actions]].tolist() == ahead.tolist()
        assert entries[9:].tolist() == list(range(9, view.entries))


def test_the_search_for_a_prize_ends_with_it_and_a_level_goes_on():
    after = np.zeros((3, 3, 3, 2), np.float32)
    after[:, :, NOW] = np.array([0.5, -1, 9])[:, None]
    after[:, 0, MOST] = 1
    rows = {
        "amounts": np.float32([[0, 0], [1, 1], [0, 0]]),
        "next_legal": np.tile([True, True, False], (3, 1)),
        "terminated": np.array([False, False, True]),
    }
    wanted, best = targets(rows, after, np.array([True, False])), 0.5 + DISCOUNT
    assert wanted[:, NOW].tolist() == rows["amounts"].tolist()
    assert wanted[:, MOST].tolist() == [[best, best], [0, best], [0, 0]]
    assert wanted[:, LEAST].tolist() == [[-1, -1], [-1, -1], [0, 0]]


def drawn_rewards(view, is_prize, outlook, observation, action):
    """For a seat whose outlook is known exactly."""
    random, ones = np.random.default_rng(0), np.ones(len(is_prize))
    events = Events(np.arange(len(ones)), ones, np.array(is_prize), ones)
    moves = {"observation": observation, "action": action, "legal": np.ones((len(action), 3), bool)}
    likelihood = Likelihood(SimpleNamespace(view=view, events=events, outlook=outlook), moves)
    return likelihood.rewards(sample_posterior(likelihood, likelihood.size, random).draws, random)


def test_levels_are_recovered_with_their_signs_and_one_out_of_reach_stays_open():
    def outlook(observation):
        heads = np.zeros((len(observation), 3, 3, 3))
        heads[:, :, NOW, :2] = observation.reshape(-1, 3, 2)
        return heads

    random = np.random.default_rng(1)
    observation = random.standard_normal((300, 6))
    chances = softmax(3 * observation.reshape(-1, 3, 2) @ [-1, 0.5], axis=1)
    action = random.multinomial(1, chances).argmax(1)
    rewards = drawn_rewards(Vector(size=6), [False] * 3, outlook, observation, action)
    assert np.median(rewards[:, 1] / rewards[:, 0]) == pytest.approx(-0.5, abs=0.1)
    assert np.mean(rewards[:, 0] < 0) > 0.99
    assert 0.35 < np.mean(rewards[:, 2] > 0) < 0.65


@pytest.mark.parametrize("heeds", [False, True])
def test_walking_into_harm_whatever_the_status_shows_no_wish_for_it(heeds):
    """The first entry is the action that meets the prey: a prize, or under the status a harm."""

    def outlook(observation):
        heads = np.zeros((len(observation), 3, 3, 2))
        heads[np.arange(len(heads)), observation[:, 0], NOW, observation[:, 9]] = 1
        return heads

    random = np.random.default_rng(2)
    observation = np.zeros((400, 10), np.uint8)
    observation[:, [0, 9]] = random.integers([3, 2], size=(400, 2))
    action = (observation[:, 0] + heeds * observation[:, 9] * random.integers(1, 3, 400)) % 3
    rewards = drawn_rewards(grid(flags=["status"]), [True] * 2, outlook, observation, action)
    sought = np.mean(rewards > 0, axis=0)
    assert sought[0] > 0.975
    assert sought[1] < 0.025 if heeds else 0.1 < sought[1] < 0.9
