"""Each learning seat's considerate reward."""

import numpy as np
import torch
from torch import Tensor

from sonder_envs.arrays import Array, library_of
from sonder_envs.rollout import Rollout
from sonder_policies.data.batches import as_tensor, by_round, by_seed
from sonder_policies.emote.curiosity import Curiosity
from sonder_policies.emote.model import Model
from sonder_policies.emote.payoffs import Brought, Shaped, by_beliefs, endings_of, weighed
from sonder_policies.interfaces import Stateful
from sonder_policies.registry import build_part
from sonder_policies.weighting import Payoffs


class TeamShaper(Stateful):
    """Its rewards are shaped [rows, worlds, learning seats]."""

    def __init__(self, model: Model) -> None:
        self.task, self.settings = task, settings = model.task, model.settings
        self.views = list(getattr(model.inference, "views", []))
        seats = task.learners if model.inference else []
        self.weightings = [build_part("weighting", task.seen_from(s), settings) for s in seats]
        self.debts = [Debt(settings.seeds * settings.worlds, s != task.learner) for s in seats]
        self.curiosity = Curiosity(task, settings.seeds)

    @torch.no_grad()
    def __call__(self, rollout: Rollout) -> Shaped:
        task, settings, rounds = self.task, self.settings, len(rollout.steps.ended)
        library = library_of(rollout.steps.ended)
        reward = library.stack([rollout.true_rewards(seat) for seat in task.learners], -1)
        reward = self.curiosity.added_to(reward, rollout)
        if not self.weightings:
            return Shaped(reward, settings.discount, {})
        slots, seats = len(reward) // rounds, range(len(task.agents))
        if self.views:
            known = torch.stack([self.views[0].beliefs.amounts(rollout, s) for s in seats], 2)
        else:
            known = torch.stack([self._true_rewards(rollout, seat) for seat in seats], 2)
        known, ended = _by_rounds(known, rounds, slots), endings_of(rollout, settings)
        for place, (seat, weighting) in enumerate(zip(task.learners, self.weightings, strict=True)):
            theirs = known[:, :, weighting.task.others]
            if self.views:
                paid = by_beliefs(self.views[place].beliefs, theirs)
            else:
                paid = Brought(theirs, theirs, torch.zeros_like(theirs))
            own = _by_rounds(self._true_rewards(rollout, seat), rounds, slots)
            payoffs = Payoffs(own, paid.inferred, paid.gains, None, paid.plain, ended)
            regard = by_round(library.asarray(weighed(weighting, payoffs) - own), rounds)
            if slots > 1:
                moved = rollout.decisions(seat)[1][slots - 1 :: slots]
                regard = self.debts[place].settle(regard, moved, rollout.steps.ended)
            reward[slots - 1 :: slots, :, place] += regard
        return Shaped(reward, self.weightings[0].discount, {})

    def _true_rewards(self, rollout: Rollout, seat: int) -> Tensor:
        paid = rollout.true_rewards(seat) * rollout.decisions(seat)[1]
        return as_tensor(by_seed(paid, self.settings.seeds))


def _by_rounds(rows: Tensor, rounds: int, slots: int) -> Tensor:
    """[seeds, rounds * slots * worlds, ...] -> [seeds, rounds * worlds, ...]"""
    return rows if slots == 1 else rows.unflatten(1, (rounds, slots, -1)).sum(2).flatten(1, 2)


class Debt:
    """Where seats take turns, what the others' rewards add to a seat's waits for its next move.

    A round completes a later seat's move of the round before. So that seat `waits` a round more, or
    a move's effect on another would be paid to the move before it.
    """

    def __init__(self, worlds: int, waits: bool) -> None:
        self.owed, self.waits = np.zeros(worlds, np.float32), waits

    def settle(self, regard: Array, moved: Array, ended: Array) -> Array:
        """All four are shaped [rounds, worlds]."""
        paid = np.empty_like(regard)
        for row, amount in enumerate(regard):
            late = amount * (self.waits & ~ended[row])
            due = self.owed + amount - late
            paid[row] = due * moved[row]
            self.owed = (due - paid[row] + late) * ~ended[row]
        return paid

    def get_state(self) -> Array:
        return self.owed.copy()

    def set_state(self, state: Array) -> None:
        self.owed[:] = state
