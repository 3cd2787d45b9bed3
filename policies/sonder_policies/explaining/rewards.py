"""Inferred rewards on held-out moves, with their intervals."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from scipy.special import stdtrit
from torch import Tensor

from sonder_envs.games.symbols import EVENTS
from sonder_envs.task import PER_TRANSITION
from sonder_policies.dqn import Batch
from sonder_policies.equations import fit_event_weights
from sonder_policies.explaining.prediction import source_totals
from sonder_policies.inference.events import event_features


class Estimate(NamedTuple):
    """A 95% interval over the moves seen; None when they all have one source."""

    mean: float
    low: float | None
    high: float | None
    moves: int


def event_estimates(rewards: Tensor, evidence: Batch) -> dict[str, Estimate]:
    events = event_features(evidence["events"], evidence.get("repeats"))
    return _regress(rewards, events, evidence, EVENTS)


def transition_estimates(rewards: Tensor, evidence: Batch) -> dict[str, Estimate]:
    return _regress(rewards, torch.ones(*rewards.shape, 1), evidence, PER_TRANSITION[:1])


def _regress(
    rewards: Tensor, events: Tensor, evidence: Batch, names: Sequence[str]
) -> dict[str, Estimate]:
    """Rewards [1, rows] on events, with errors clustered by source."""
    weights = fit_event_weights(events, rewards, evidence["valid"])[0].double()
    design, source = events[0].double(), evidence["source"]
    residual = rewards[0] - design @ weights
    influence = source_totals(design * residual[:, None], source) @ (design.T @ design).pinverse()
    sources = (source_totals(design, source) > 0).sum(0)
    estimates = {}
    for event, name in enumerate(names):
        mean, count, low, high = float(weights[event]), int(sources[event]), None, None
        if count > 1:
            error = torch.sqrt(influence[:, event].square().sum() * count / (count - 1))
            half = float(stdtrit(count - 1, 0.975) * float(error))
            low, high = mean - half, mean + half
        if count:
            estimates[name] = Estimate(mean, low, high, int(design[:, event].sum()))
    return estimates
