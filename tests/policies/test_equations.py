"""Every expected number here can be worked out on paper."""

from math import exp, log

import numpy as np
import pytest
import torch
from torch import tensor

from sonder_envs.games.symbols import EVENTS, FLOOR, PELLET
from sonder_envs.rollout import Steps
from sonder_policies import equations
from sonder_policies.data.batches import n_step_transitions
from sonder_policies.emote.model import build_model
from sonder_policies.settings import TrainingSettings
from sonder_policies.weighting import Gains, Payoffs, Selfishness, event_gains


def test_td_target_picks_by_the_online_network_among_legal_actions():
    online, target = tensor([[9.0, 2.0, 1.0]] * 2), tensor([[100.0, 10.0, 50.0]] * 2)
    legal = tensor([[False, True, True]] * 2)
    found = equations.td_target(tensor([-1.0, 5.0]), tensor([0.9, 0.0]), online, target, legal)
    assert found.tolist() == pytest.approx([-1 + 0.9 * 10, 5])


@pytest.mark.parametrize(
    ("span", "rewards", "discounts", "following"),
    [
        (1, [1, 2, 4, 8, 16], [0.5, 0.5, 0.5, 0, 0.5], [0, 1, 2, 3, 4]),
        (3, [2, 2, 8, 8, 16], [0.25, 0.5, 0, 0, 0.5], [1, 1, 3, 3, 4]),
    ],
)
def test_truncation_bootstraps_and_termination_does_not(span, rewards, discounts, following):
    column = np.arange(5).reshape(5, 1)
    steps = Steps(
        **dict.fromkeys(Steps._fields, column)
        | {"ended": np.isin(column, [1, 3]), "terminated": column == 3}
        | dict.fromkeys(("observation", "next_observation", "next_legal"), column[..., None])
    )
    rows = n_step_transitions(steps, np.float32(2.0**column), 0.5, span, seeds=1)
    assert rows["reward"][0].tolist() == rewards
    assert rows["discount"][0].tolist() == discounts
    assert rows["next_observation"][0, :, 0].tolist() == following


def test_beta():
    other, own = tensor([[3.0, 0.0, 100.0]] * 2), tensor([[1.0, 4.0, 0.0]] * 2)
    legal = tensor([[True, True, False]] * 2)
    beta = equations.selfishness(other, own, legal, tensor([0, 1]))
    # d = (2, -4), and the third action is illegal.
    assert beta.tolist() == pytest.approx([1 / (1 + exp(-0.5)), 1 / (1 + exp(1))])


def test_beta_is_a_half_when_the_values_are_equal():
    same = torch.ones(1, 2)
    assert equations.selfishness(same, same, same.bool(), tensor([0])).item() == 0.5


def test_inverse_bellman():
    q, following = tensor([[1.0, 12.0]]), tensor([[10.0, 99.0]])
    found = equations.inverse_bellman(q, tensor([1]), following, tensor([[True, False]]), 0.9)
    assert found.item() == pytest.approx(3)


def test_event_weights_leave_out_invalid_rows_and_unseen_events():
    events = tensor([[[1.0, 0, 0], [1, 1, 0], [1, 0, 0], [1, 0, 1]]])
    valid = tensor([[True, True, True, False]])
    weights = equations.fit_event_weights(events, tensor([[9.0, 7, 11, 500]]), valid)
    assert weights[0].tolist() == pytest.approx([10, -3, 0], abs=1e-4)


@pytest.mark.parametrize("as_printed", [True, False])
def test_equation_2_in_the_model(problem, as_printed):
    settings = TrainingSettings(method="e-feature", as_printed=as_printed, delta=0.25)
    emote = build_model(problem(), settings).emote
    imagination, q = emote[0], emote.q_copy
    with torch.no_grad():
        q.last.zero_()
        q.last_bias[:] = tensor([log(3), 0, 9, 9, 9]) / q.scale
        imagination.log_temperature.fill_(0 if as_printed else log(0.5))
        imagination.kinds[:] = 100 * torch.eye(7)
        imagination.kinds[0, PELLET, FLOOR] = 100
    observation = torch.zeros(1, 1, 1, 31, dtype=torch.uint8)
    observation[..., :2] = PELLET
    legal = tensor([True, True, False, False, False]).view(1, 1, 1, 5)
    losses = emote.losses({"observation": observation, "legal": legal, "action": tensor([[[1]]])})
    # Two pellets and the status each keep half of themselves: an L1 distance of 1 apiece.
    action_loss, distance = (log(4), 3 / 25) if as_printed else (log(10), 0.2 * 3 / 25)
    assert losses["loss"].item() == pytest.approx(0.75 * action_loss + 0.25 * distance)


def test_gains_count_nothing_won_by_harm(problem):
    inferred = {"own_pellet": 20, "harms": 10, "harmed": 7, "button": -3, "step": -1}
    weights = tensor([float(inferred.get(event, 0)) for event in EVENTS])
    gains = dict(
        zip(EVENTS, event_gains(problem().task, weights, weights != 0).tolist(), strict=True)
    )
    assert gains == dict.fromkeys(EVENTS, 0) | {"own_pellet": 21, "button": -2}


def test_weightings(problem):
    payoffs = Payoffs(tensor([[8.0]]), tensor([[[-2.0]]]), tensor([[[4.0]]]), tensor([[0.7]]))
    settings = TrainingSettings(own_weight=0.25)
    assert Gains(problem().task, settings).reward(payoffs).item() == 0.25 * 8 + 0.75 * 4
    assert Selfishness(problem().task, settings).reward(payoffs).item() == pytest.approx(5)


def test_a_games_weights_override_the_methods(problem):
    gains = tensor([[[4.0, 8.0]]])
    weighting = Gains(problem("three-agents").task, TrainingSettings())
    assert weighting.reward(Payoffs(tensor([[8.0]]), gains, gains, None)).item() == 6 - 1 - 2
