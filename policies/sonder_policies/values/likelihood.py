"""How likely an agent's moves are, given its rewards and its manner of acting on them.

A draw has a standard normal for each event's reward, so that no taste is favoured, and then one
for each figure of `Manner`.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, ndtr

from sonder_envs.arrays import Array, Rows
from sonder_envs.spec import Grid
from sonder_policies.values.choices import log_chances
from sonder_policies.values.seat_model import DISCOUNT, LEAST, MOST, NOW, Events, SeatModel

# A prize's nearness is raised to one of these, which is to discount it more or less steeply.
STEEPNESS = (0.8, 1.4, 2.4)
# A smaller chance of a cost is the network's noise, which a large cost would magnify.
LEAST_RISK = 0.15
# The scale is the best prize, or this share of the rewards' length if that is more.
LEAST_PRIZE = 0.25
# These stand for the model's own error. However many moves bear on an event, they count as fewer
# than MOST_EVIDENCE; and each reward is blurred by a factor, and by a share of the scale.
MOST_EVIDENCE, PRIZE_BLUR, COST_BLUR, BLUR_SHARE = 200, 0.18, 0.5, 0.08
# A move bears on an event whose pull differs among its actions by this share of the usual.
AT_STAKE = 0.5


class Manner(NamedTuple):
    """It is fitted with the rewards, and never stated. Without it, an agent's habits would be put
    down to its rewards."""

    sharpness: Array
    slip: Array
    breadth: Array
    """How much the prizes other than the most tempting one add to the pull."""
    tolerance: Array
    """It shuns a cost above this share of its best prize, whatever the size."""
    curve: Array
    """A prize's share of the best is felt to this power. Moves cannot tell it from a discount."""
    heedless: Array
    """1 if it acts alike whatever the game's status, and so meets events that it never meant."""
    steepness: Array
    """An index of STEEPNESS."""
    foresight: Array
    """1 if it minds the costs that a move makes unavoidable, and 0 if only the move's own."""

    @classmethod
    def of(cls, normal: Array, views: int) -> "Manner":
        """Its prior, from standard normals [draws, figures]."""
        sharpness, slip, breadth, tolerance, curve, heedless, steepness, foresight = normal.T
        return cls(
            3.6 * np.exp(sharpness),
            expit(slip - 1.4),
            ndtr(breadth),
            0.5 * np.exp(0.6 * tolerance),
            0.7 * np.exp(0.55 * curve),
            _one_of(views, heedless),
            _one_of(len(STEEPNESS), steepness),
            _one_of(2, foresight),
        )


class Likelihood:
    """`moves` has `observation`, `legal` and `action`."""

    def __init__(self, model: SeatModel, moves: Rows) -> None:
        self.events = events = model.events
        self.size = len(events.columns) + len(Manner._fields)
        rows = np.column_stack([moves["observation"], moves["legal"], moves["action"]])
        _, first, self._repeats = np.unique(rows, axis=0, return_index=True, return_counts=True)
        legal, action = moves["legal"][first], moves["action"][first]
        views = [moves["observation"][first]]
        if isinstance(grid := model.view, Grid) and grid.flags:
            views.append(views[0] * (np.arange(grid.entries) != grid.status))
        outlooks = [model.outlook(view) for view in views]
        gains = np.array([_gains(outlook, events) for outlook in outlooks])
        losses = np.array([_losses(outlook, events) for outlook in outlooks])
        pulls = np.where(legal[..., None], gains[0, 1], np.nan)
        stakes = np.nanmax(pulls, 1) - np.nanmin(pulls, 1)
        self._usual_stake = max(np.average(stakes, 0, self._repeats).max(), 1e-6)
        self._weights = _weights(stakes > AT_STAKE * self._usual_stake, self._repeats)
        self._by_chance = -(self._weights * np.log(legal.sum(1))).sum()
        chosen = np.eye(legal.shape[1])[action]
        self._tables = [
            np.ascontiguousarray(np.moveaxis(table, axis, -1), np.float32)
            for table, axis in ((gains, 2), (losses, 2), (legal, 0), (chosen, 0))
        ]

    def __call__(self, draws: Array) -> Array:
        """The log of each draw's likelihood over chance's."""
        return self._log_chances(draws, self._weights) - self._by_chance

    def cross_entropy(self, draw: Array) -> float:
        return float(-self._log_chances(draw[None], self._repeats)[0] / self._repeats.sum())

    def rewards(self, draws: Array, random: np.random.Generator) -> Array:
        """For an amount of 1 in one round. What lasts pays again and again, so a smaller reward
        for it matters as much."""
        rewards = draws[:, : len(self.events.columns)]
        factor, share = random.standard_normal((2, *rewards.shape))
        factor *= np.where(self.events.is_prize & (rewards < 0), COST_BLUR, PRIZE_BLUR)
        rewards = rewards * np.exp(factor) + BLUR_SHARE * share * self._scale(rewards)
        return rewards / (self.events.units * self.events.spells)

    def _scale(self, rewards: Array) -> Array:
        best = np.where(self.events.is_prize, rewards, np.abs(rewards)).max(1)
        return np.maximum(best, LEAST_PRIZE * np.linalg.norm(rewards, axis=1))[:, None]

    def _log_chances(self, draws: Array, weights: Array) -> Array:
        rewards, normal = np.hsplit(draws, [len(self.events.columns)])
        shares, manner = rewards / self._scale(rewards), Manner.of(normal, len(self._tables[0]))
        tolerance, is_prize = manner.tolerance[:, None], self.events.is_prize
        sought = np.abs(shares) ** manner.curve[:, None]
        felt = np.where(shares > 0, sought, tolerance * np.tanh(shares / tolerance))
        felt = np.where(is_prize, felt, shares) * manner.sharpness[:, None] / self._usual_stake
        figures = (felt, manner.slip, manner.breadth, weights)
        return log_chances(
            *(np.ascontiguousarray(each, np.float32) for each in figures),
            np.column_stack([manner.heedless, manner.steepness, manner.foresight]),
            is_prize,
            *self._tables,
        )


def _one_of(count: int, normal: Array) -> Array:
    return (ndtr(normal) * count).astype(np.int64).clip(max=count - 1)


def _gains(outlook: Array, events: Events) -> Array:
    """What a reward above zero weighs, for each steepness: [3, moves, actions, events]."""
    near = outlook[:, :, NOW] + DISCOUNT * outlook[:, :, MOST]
    pulls = [near.clip(0, 1) ** power * near.clip(1) for power in STEEPNESS]
    return np.where(events.is_prize, pulls, near / events.spells)


def _losses(outlook: Array, events: Events) -> Array:
    """What a reward below zero weighs, for each foresight: [2, moves, actions, events]."""
    now = outlook[:, :, NOW]
    risks = np.array([now, now + DISCOUNT * outlook[:, :, LEAST]])
    return np.where(events.is_prize, risks * (risks > LEAST_RISK), risks[1]) / events.spells


def _weights(at_stake: Array, repeats: Array) -> Array:
    """A move is discounted by the number of those that bear on its rarest event, so that a few
    moves near a rare event are not lost among many others."""
    bearing = np.where(at_stake, repeats @ at_stake, repeats.sum()).min(1)
    return repeats / (1 + bearing / MOST_EVIDENCE)
