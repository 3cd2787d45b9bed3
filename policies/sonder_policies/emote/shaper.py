"""The considerate reward: the model of the others as a transform in front of any learner."""

from functools import partial

import torch
from torch import Tensor

from sonder_envs.arrays import library_of
from sonder_envs.rollout import Rollout
from sonder_policies.data.batches import by_round
from sonder_policies.emote.model import Model
from sonder_policies.emote.payoffs import (
    Brought,
    Shaped,
    batch_for,
    brought_by,
    endings_of,
    weighed,
)
from sonder_policies.emote.team_shaper import TeamShaper
from sonder_policies.equations import selfishness, state_value
from sonder_policies.interfaces import Stateful
from sonder_policies.registry import build_part, is_team
from sonder_policies.weighting import Payoffs


def shaper_for(model: Model) -> "OwnReward | RewardShaper | TeamShaper":
    if is_team(model.task):
        return TeamShaper(model)
    return OwnReward(model) if model.inference is None else RewardShaper(model)


class OwnReward(Stateful):
    def __init__(self, model: Model) -> None:
        self.discount = model.settings.discount

    def __call__(self, rollout: Rollout) -> Shaped:
        return Shaped(rollout.steps.reward, self.discount, {})


class RewardShaper(Stateful):
    """With a fixed `beta`, it needs no look at what the learner's other actions would bring."""

    def __init__(self, model: Model, beta: float | None = None) -> None:
        self.model, self.task, self.beta = model, model.task, beta
        self._batch = partial(batch_for, model)
        self.weighting = build_part("weighting", model.task, model.settings)

    @torch.no_grad()
    def __call__(self, rollout: Rollout) -> Shaped:
        payoffs = self.payoffs(rollout)
        reward = weighed(self.weighting, payoffs)
        metrics = {} if payoffs.beta is None else {"beta": payoffs.beta.mean(1)}
        rounds, library = len(rollout.steps.reward), library_of(rollout.steps.reward)
        return Shaped(by_round(library.asarray(reward), rounds), self.weighting.discount, metrics)

    @torch.no_grad()
    def payoffs(self, rollout: Rollout) -> Payoffs:
        own = self._batch({"own": rollout.steps.reward})["own"]
        paid = brought_by(self.model, rollout)
        if (rows := paid.gains.shape[1]) != own.shape[1]:
            shape = len(rollout.steps.reward), rows // own.shape[1], -1
            paid = Brought(*(each.unflatten(1, shape).sum(2).flatten(1, 2) for each in paid))
        beta = None
        if self.weighting.uses_beta:
            fixed = self.beta
            beta = self._selfishness(rollout) if fixed is None else torch.full_like(own, fixed)
        ended = endings_of(rollout, self.model.settings)
        return Payoffs(own, paid.inferred, paid.gains, beta, paid.plain, ended)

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
