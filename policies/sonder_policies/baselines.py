"""The field's usual remedies for social dilemmas, as weightings of true or inferred rewards."""

import math

import torch
from torch import Tensor

from sonder_envs.arrays import Array
from sonder_envs.spec import EnvSpec
from sonder_policies.equations import inequity, reward_angle
from sonder_policies.settings import TrainingSettings
from sonder_policies.weighting import Payoffs, Weighting


class Sum(Weighting):
    """`shared`'s: everyone's rewards, added up."""

    def reward(self, payoffs: Payoffs) -> Tensor:
        return payoffs.own + payoffs.inferred.sum(-1)


class Smoothing(Weighting):
    """Rewards seldom come in the same round, so these weightings compare their running means."""

    def __init__(self, task: EnvSpec, settings: TrainingSettings) -> None:
        super().__init__(task, settings)
        self.means = torch.zeros(settings.seeds, settings.worlds, len(task.agents))

    def smoothed(self, payoffs: Payoffs) -> tuple[Tensor, Tensor]:
        """The seat's own [seeds, rows], and the others' [seeds, rows, others]."""
        assert payoffs.ended is not None
        rewards = torch.cat([payoffs.own[..., None], payoffs.inferred], -1)
        means, history = self.means.to(rewards.device), []
        by_round = rewards.view(*payoffs.ended.shape, -1).unbind(1)
        for paid, ended in zip(by_round, payoffs.ended.unbind(1), strict=True):
            history.append(torch.lerp(paid, means, self.settings.smoothing))
            means = history[-1] * ~ended[..., None]
        self.means, table = means, torch.cat(history, 1)
        return table[..., 0], table[..., 1:]

    def get_state(self) -> Array:
        return self.means.numpy(force=True).copy()

    def set_state(self, state: Array) -> None:
        self.means = torch.tensor(state).float().reshape(self.means.shape)


class SocialValueOrientation(Smoothing):
    """A cost for each radian by which the split of rewards is off the angle that the seat wants."""

    def reward(self, payoffs: Payoffs) -> Tensor:
        settings = self.settings
        off = reward_angle(*self.smoothed(payoffs)) - math.radians(settings.svo_angle)
        turned = (off + math.pi) % math.tau - math.pi
        return payoffs.own - settings.svo_weight * self.task.reward_scale * turned.abs()


class InequityAversion(Smoothing):
    """A cost for being behind the others, and another for being ahead, in Hughes et al.'s traces:
    e = gamma * lambda * e + r, where `smoothing` is gamma * lambda."""

    def reward(self, payoffs: Payoffs) -> Tensor:
        behind, ahead = inequity(*self.smoothed(payoffs))
        # A trace is the running mean over this, and so is a difference of two.
        newest = 1 - self.settings.smoothing
        envy, guilt = self.settings.envy / newest, self.settings.guilt / newest
        return payoffs.own - envy * behind - guilt * ahead
