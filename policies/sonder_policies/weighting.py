"""Weightings: how the learner's own reward and the others' inferred ones become one."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from sonder_envs.spec import EnvSpec
from sonder_policies.settings import TrainingSettings
from sonder_policies.values.events import values_entries


class Payoffs(NamedTuple):
    """What the learner's steps brought to each party."""

    own: Tensor
    """[seeds, rows]"""
    inferred: Tensor
    """[seeds, rows, others]: the inferred reward."""
    gains: Tensor
    """[seeds, rows, others]: the inferred reward above a plain step's, as `event_gains` counts."""
    beta: Tensor | None
    """[seeds, rows], for a weighting that sets `uses_beta`."""
    plain: Tensor | float = 0.0
    """[seeds, rows, others]: a plain step's reward, for each step that the other took part in."""
    ended: Tensor | None = None
    """[seeds, rounds, worlds], in the order of the rows: where an episode ended."""


def event_gains(task: EnvSpec, weights: Tensor, known: Tensor) -> Tensor:
    """Inferred rewards [..., events] above a plain step's."""
    return harmless(task.events, (weights - weights[..., -1:]) * known)


def harmless(events: Sequence[str], gains: Tensor) -> Tensor:
    """Nothing counts that the other gains by harming the learner, or seems to by being harmed."""
    harm = torch.tensor([event in ("harms", "harmed") for event in events], dtype=torch.bool)
    return torch.where(harm, gains.clamp_max(0), gains)


class Weighting:
    """A subclass gives `reward`."""

    uses_beta = False

    def __init__(self, task: EnvSpec, settings: TrainingSettings) -> None:
        self.task, self.settings = task, settings
        self.discount = settings.considerate_discount

    def reward(self, payoffs: Payoffs) -> Tensor:
        """The considerate reward: [seeds, rows]."""
        raise NotImplementedError

    def blend(self, own: Tensor, others: Tensor, own_share: Tensor | float) -> Tensor:
        """The others split what `own_share` leaves. An agent's `weight` overrides its share."""
        weights, seats = self.task.weights, self.task.others
        own_weight = weights[self.task.learner]
        own_share = own_share if own_weight is None else own_weight
        total = own_share * own
        for other, seat in enumerate(seats):
            weight = weights[seat]
            share = (1 - own_share) / len(seats) if weight is None else weight
            total = total + share * others[..., other]
        return total


class Selfishness(Weighting):
    """The Sympathy framework's: beta * own + (1 - beta) * inferred."""

    uses_beta = True

    def __init__(self, task: EnvSpec, settings: TrainingSettings) -> None:
        super().__init__(task, settings)
        self.discount = settings.discount

    def reward(self, payoffs: Payoffs) -> Tensor:
        assert payoffs.beta is not None
        return self.blend(payoffs.own, payoffs.inferred, payoffs.beta)


class Gains(Weighting):
    """`analogy`'s: count the other's gains, and not its clock."""

    def reward(self, payoffs: Payoffs) -> Tensor:
        return self.blend(payoffs.own, payoffs.gains, self.settings.own_weight)


class Equal(Weighting):
    """`perspective`'s: the sum of all parties' rewards, their clocks included.

    Their mean would shrink the learner's values, and not the noise of its updates.
    """

    def __init__(self, task: EnvSpec, settings: TrainingSettings) -> None:
        super().__init__(task, settings)
        # A bare vector seldom shows a gain of the other's that is worth a longer horizon's noise.
        if values_entries(task):
            self.discount = settings.discount

    def reward(self, payoffs: Payoffs) -> Tensor:
        parties = 1 + len(self.task.others)
        return parties * self.blend(payoffs.own, payoffs.gains + payoffs.plain, 1 / parties)
