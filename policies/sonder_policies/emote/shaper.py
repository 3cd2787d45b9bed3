"""The considerate reward: the model of the others as a transform in front of any learner."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from sonder_envs.arrays import Array, Rows
from sonder_envs.errors import InputError
from sonder_envs.rollout import Rollout
from sonder_policies.data.batches import Batch, as_batch, by_round, rows_by_seed
from sonder_policies.emote.model import Model
from sonder_policies.emote.rewards import estimate
from sonder_policies.equations import selfishness, state_value
from sonder_policies.inference.events import event_features
from sonder_policies.interfaces import Metrics
from sonder_policies.registry import build_part
from sonder_policies.weighting import Payoffs, event_payoffs


class Shaped(NamedTuple):
    reward: Array
    """[rounds, worlds]"""
    discount: float
    metrics: Metrics


def shaper_for(model: Model) -> Callable[[Rollout], Shaped]:
    if model.inference is None:
        return lambda rollout: Shaped(rollout.steps.reward, model.settings.discount, {})
    return RewardShaper(model)


class RewardShaper:
    """With a fixed `beta`, it needs no look at what the learner's other actions would bring."""

    def __init__(self, model: Model, beta: float | None = None) -> None:
        assert model.inference is not None
        self.model, self.inference, self.task, self.beta = model, model.inference, model.task, beta
        self.weighting = build_part("weighting", model.task, model.settings)

    @torch.no_grad()
    def __call__(self, rollout: Rollout) -> Shaped:
        payoffs = self.payoffs(rollout)
        reward, shape = self.weighting.reward(payoffs), payoffs.own.shape
        # The kernels trust its size, and a weighting may be a user's own.
        if reward.shape[:2] != shape or reward.numel() != shape.numel():
            raise InputError(
                f"the weighting {self.model.settings.weighting} gave rewards shaped "
                f"{list(reward.shape)}, not [seeds, rows], which is {list(shape)}"
            )
        metrics = {} if payoffs.beta is None else {"beta": payoffs.beta.mean(1)}
        rounds = len(rollout.steps.reward)
        return Shaped(by_round(reward.float().numpy(), rounds), self.weighting.discount, metrics)

    @torch.no_grad()
    def payoffs(self, rollout: Rollout) -> Payoffs:
        own = self._batch({"own": rollout.steps.reward})["own"]
        paid = self._by_event(rollout) if self.task.pays_by_event else self._by_transition(rollout)
        if (rows := paid[0].shape[1]) != own.shape[1]:
            shape = len(rollout.steps.reward), rows // own.shape[1], -1
            paid = tuple(each.unflatten(1, shape).sum(2).flatten(1, 2) for each in paid)
        if not self.weighting.uses_beta:
            return Payoffs(own, *paid, None)
        beta = self._selfishness(rollout) if self.beta is None else torch.full_like(own, self.beta)
        return Payoffs(own, *paid, beta)

    def _by_event(self, rollout: Rollout) -> tuple[Tensor, Tensor]:
        amounts, present = rollout.event_amounts(self.task.others)
        batch = self._batch({"amounts": amounts, "present": present})
        events = event_features(batch["amounts"]) * batch["present"].unsqueeze(-1)
        return event_payoffs(self.task, events, self.inference.weights, self.inference.known)

    def _by_transition(self, rollout: Rollout) -> tuple[Tensor, Tensor]:
        """Each transition's own estimate, and that less the median one's."""
        inference, estimates, present = self.inference, [], []
        for other, seat in enumerate(self.task.others):
            rows, kept = inference.evidence(rollout, seat)
            batch = self._batch(rows | {"kept": kept})
            estimates.append(estimate(inference, self.model.emote, other, batch) * batch["kept"])
            present.append(batch["kept"])
        inferred, counted = torch.stack(estimates, -1), torch.stack(present, -1)
        plain, known = inference.weights[:, None, :, -1], inference.known[:, None, :, -1]
        return inferred, (inferred - plain) * (counted & known)

    def _selfishness(self, rollout: Rollout) -> Tensor:
        emote, dynamics, steps = self.model.emote, self.model.foresight, rollout.steps
        assert emote is not None
        if rollout.lookahead is not None:
            ahead = self._batch(rollout.lookahead._asdict())
        else:
            assert dynamics is not None
            ahead = dynamics.lookahead(self._batch(dynamics.experience(rollout)))

        def values(seat: int, q: Tensor) -> Tensor:
            legal = ahead["legal"][:, :, :, seat]
            return state_value(q.reshape(legal.shape), legal) * ~ahead["over"][..., seat]

        views = ahead["observation"].flatten(1, 2)
        own = values(self.task.learner, emote.q_copy(views[:, :, self.task.learner]))
        others = [values(m.seat, m.other_q(emote.q_copy, views[:, :, m.seat])) for m in emote]
        choice = self._batch({"legal": steps.legal, "action": steps.action})
        return selfishness(torch.stack(others).mean(0), own, choice["legal"], choice["action"])

    def _batch(self, rows: Rows) -> Batch:
        return as_batch(rows_by_seed(rows, self.model.settings.seeds))
