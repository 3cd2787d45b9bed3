"""Inferred rewards on held-out moves, with their intervals."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from scipy.special import stdtrit
from torch import Tensor

from sonder_envs.events import PER_TRANSITION
from sonder_envs.spec import EnvSpec
from sonder_policies.data.batches import Batch
from sonder_policies.equations import fit_event_weights
from sonder_policies.explain.prediction import source_totals
from sonder_policies.inference.events import event_features


class RewardEstimate(NamedTuple):
    """A 95% interval over the moves seen; None when they all have one source."""

    mean: float
    low: float | None
    high: float | None
    moves: int


def reward_estimates(task: EnvSpec, rewards: Tensor, evidence: Batch) -> dict[str, RewardEstimate]:
    """For each named event; then for a plain step, or else for the mean transition."""
    estimates, names = {}, task.events if task.pays_by_event else task.named_events
    if task.named_events:
        estimates = _regress(rewards, event_features(evidence["amounts"]), evidence, names)
    if not task.pays_by_event:
        estimates |= _regress(rewards, torch.ones(*rewards.shape, 1), evidence, [PER_TRANSITION])
    return estimates


def _regress(
    rewards: Tensor, events: Tensor, evidence: Batch, names: Sequence[str]
) -> dict[str, RewardEstimate]:
    """Rewards [1, rows] on events, with errors clustered by source."""
    weights = fit_event_weights(events, rewards, evidence["valid"])[0].double()
    design, source = events[0].double(), evidence["source"]
    residual = rewards[0] - design @ weights
    influence = source_totals(design * residual[:, None], source) @ (design.T @ design).pinverse()
    sources = (source_totals(design.abs(), source) > 0).sum(0)
    estimates = {}
    for event, name in enumerate(names):
        mean, count, low, high = float(weights[event]), int(sources[event]), None, None
        if count > 1:
            error = torch.sqrt(influence[:, event].square().sum() * count / (count - 1))
            half = float(stdtrit(count - 1, 0.975) * float(error))
            low, high = mean - half, mean + half
        if count:
            estimates[name] = RewardEstimate(mean, low, high, int(design[:, event].count_nonzero()))
    return estimates
