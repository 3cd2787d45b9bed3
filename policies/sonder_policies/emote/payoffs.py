"""What a rollout brought to each other agent, by the rewards that were inferred for it."""

from typing import NamedTuple

import torch
from torch import Tensor

from sonder_envs.arrays import Array, Rows
from sonder_envs.errors import InputError
from sonder_envs.rollout import Rollout
from sonder_policies.data.batches import Batch, as_batch, as_tensor, by_seed, rows_by_seed
from sonder_policies.data.device_rollout import hosted
from sonder_policies.emote.model import Model
from sonder_policies.emote.rewards import estimate
from sonder_policies.inference.base import Inference
from sonder_policies.inference.events import event_features
from sonder_policies.interfaces import Metrics
from sonder_policies.settings import TrainingSettings
from sonder_policies.values.beliefs import Beliefs
from sonder_policies.weighting import Payoffs, Weighting, event_gains, harmless

# Harm is rare, so the learner is slow to see it coming. Counted once, it happens half as often
# again, and the pair earns no more.
HARM_COUNTS = 2


class Shaped(NamedTuple):
    reward: Array
    """[rounds, worlds]"""
    discount: float
    metrics: Metrics


class Brought(NamedTuple):
    """As in `Payoffs`, but in the rows of `rollout.decisions`."""

    inferred: Tensor
    gains: Tensor
    plain: Tensor


@torch.no_grad()
def brought_by(model: Model, rollout: Rollout) -> Brought:
    inference = model.inference
    assert inference is not None
    if (beliefs := inference.beliefs) is None:
        way = _by_event if model.task.pays_by_event else _by_transition
        return way(model, inference, rollout)
    amounts = torch.stack([beliefs.amounts(rollout, seat) for seat in beliefs.task.others], 2)
    brought, by_analogy = by_beliefs(beliefs, amounts), beliefs.by_analogy[:, None]
    if not by_analogy.any():
        return brought
    # Nothing measured backs these estimates, and their noise would drown a sparse reward of the
    # learner's own. So they are told, and not acted on.
    guess = _by_transition(model, inference, rollout).inferred
    return brought._replace(
        inferred=torch.where(by_analogy.to(guess.device), guess, brought.inferred)
    )


def by_beliefs(beliefs: Beliefs, amounts: Tensor) -> Brought:
    """From the others' `amounts`: [seeds, rows, others, events + 1]."""
    stress = torch.tensor([HARM_COUNTS if name == "harmed" else 1 for name in beliefs.names])
    counted = harmless(beliefs.names, beliefs.gains[..., :-1]) * stress
    plain = beliefs.gains[..., -1] - beliefs.dwindling(counted)
    gains, counted, plain = (each.to(amounts.device) for each in (beliefs.gains, counted, plain))
    return Brought(
        (amounts * gains[:, None]).sum(-1),
        (amounts[..., :-1] * counted[:, None]).sum(-1),
        amounts[..., -1] * plain[:, None],
    )


def _by_event(model: Model, inference: Inference, rollout: Rollout) -> Brought:
    amounts, present = rollout.event_amounts(model.task.others)
    batch = batch_for(model, {"amounts": amounts, "present": present})
    events = event_features(batch["amounts"]) * batch["present"].unsqueeze(-1)
    weights = inference.weights[:, None]
    gains = event_gains(model.task, weights, inference.known[:, None])
    weights, gains = weights.to(events.device), gains.to(events.device)
    plain = weights[..., -1] * batch["present"]
    return Brought((events * weights).sum(-1), (events * gains).sum(-1), plain)


def _by_transition(model: Model, inference: Inference, rollout: Rollout) -> Brought:
    """Each transition's own estimate, and that less the median one's."""
    estimates, present, device = [], [], rollout.steps.reward.device
    for other, seat in enumerate(model.task.others):
        rows, kept = inference.evidence(hosted(rollout), seat)
        batch = batch_for(model, rows | {"kept": kept})
        estimates.append(estimate(inference, model.emote, other, batch) * batch["kept"])
        present.append(batch["kept"])
    inferred, plain = torch.stack(estimates, -1), inference.weights[:, None, :, -1]
    counted = torch.stack(present, -1) & inference.known[:, None, :, -1]
    parts = inferred, (inferred - plain) * counted, plain * counted
    return Brought(*(each.to(device) for each in parts))


def weighed(weighting: Weighting, payoffs: Payoffs) -> Tensor:
    reward, shape = weighting.reward(payoffs), payoffs.own.shape
    # The kernels trust its size, and a weighting may be a user's own.
    if reward.shape[:2] != shape or reward.numel() != shape.numel():
        raise InputError(
            f"the weighting {weighting.settings.weighting} gave rewards shaped "
            f"{list(reward.shape)}, not [seeds, rows], which is {list(shape)}"
        )
    return reward.float().reshape(shape)


def endings_of(rollout: Rollout, settings: TrainingSettings) -> Tensor:
    ended = rollout.steps.ended
    return as_tensor(by_seed(ended, settings.seeds)).reshape(settings.seeds, len(ended), -1)


def batch_for(model: Model, rows: Rows) -> Batch:
    return as_batch(rows_by_seed(rows, model.settings.seeds))
