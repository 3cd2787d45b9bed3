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
