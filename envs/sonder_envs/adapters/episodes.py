"""The episode under way in one copy of a PettingZoo environment, and a seat's turn in several."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from sonder_envs.adapters.generators import hashed
from sonder_envs.arrays import Array
from sonder_envs.transitions import Transitions


class Episode:
    """Its seed and its actions are all of its state: replaying them restores any environment."""

    def __init__(self, key: int, number: int) -> None:
        self.key, self.number = key, number
        self.seed = int(np.random.default_rng([key, number]).integers(2**31)) if number else key
        self.history: list[dict[int, int]] = []
        self.waiting: dict[int, Any] = {}
        """The observation of each seat that has to decide."""
        self.rounds, self.is_over = 0, False
        self.moved: set[int] = set()
        """The learners that have decided in this round."""
        self.left: set[int] = set()
        self.ahead: set[int] = set()
        """The seats that moved before any learner did."""

    def record(self, actions: dict[int, int], learners: frozenset[int]) -> None:
        self.history.append(actions)
        if deciding := learners.intersection(actions):
            if not self.moved or deciding & self.moved:
                self.rounds, self.moved = self.rounds + 1, set()
            self.moved |= deciding
        elif not self.rounds:
            self.ahead |= actions.keys()

    def is_between_rounds(self, learners: frozenset[int]) -> bool:
        """Whether a learner is to decide for the first time of all, or again in this round."""
        return not (self.moved or learners).isdisjoint(self.waiting)

    def draw(self, seat: int) -> float:
        """In [0, 1), for a frozen agent's decision. It is independent of the episode's seed."""
        return hashed("player", self.key, self.number, len(self.history), seat) * 2.0**-53


class PettingZooTurn:
    """A `Turn`. Row 0 of `table` holds each seat's open decision, and takes its action."""

    def __init__(
        self, seat: int, worlds: Array, episodes: list[Episode], table: Transitions, first: Array
    ) -> None:
        self.seat, self.worlds, self.first = seat, worlds, first
        self._episodes, self._table = episodes, table
        self.observation, self.legal = (
            table.observation[0, worlds, seat],
            table.legal[0, worlds, seat],
        )

    @property
    def raw(self) -> Sequence[Any]:
        return [episode.waiting[self.seat] for episode in self._episodes]

    @cached_property
    def draws(self) -> Array:
        return np.array([episode.draw(self.seat) for episode in self._episodes])

    def take(self, actions: Array) -> None:
        self._table.action[0, self.worlds, self.seat] = actions
