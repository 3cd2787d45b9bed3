"""The episode under way in one copy of a PettingZoo environment, and a seat's turn in several."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from sonder_envs.adapters.actions import Controls
from sonder_envs.adapters.arrivals import Arrival
from sonder_envs.adapters.generators import hashed
from sonder_envs.arrays import Array


class Episode:
    """Its seed and its actions are all of its state: replaying them restores any environment."""

    def __init__(self, key: int, number: int) -> None:
        self.key, self.number = key, number
        self.seed = int(np.random.default_rng([key, number]).integers(2**31)) if number else key
        self.history: list[dict[int, Any]] = []
        self.waiting: dict[int, Arrival] = {}
        """The seats that have to decide."""
        self.chosen: dict[int, Any] = {}
        self.rounds, self.is_over = 0, False
        self.moved: set[int] = set()
        """The learners that have decided in this round."""
        self.left: set[int] = set()
        self.ahead: set[int] = set()
        """The seats that moved before any learner did."""

    def record(self, actions: dict[int, Any], learners: frozenset[int]) -> None:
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


@dataclass
class PettingZooTurn:
    """A `Turn`. For a seat that is not read, `observation` has no entries."""

    seat: int
    worlds: Array
    episodes: list[Episode]
    first: Array
    controls: Controls
    observation: Array
    legal: Array
    picture: Array | None = None
    """For a learner, one frame of `task.pictures`."""

    @property
    def raw(self) -> Sequence[Any]:
        return [episode.waiting[self.seat].observation for episode in self.episodes]

    @property
    def rewards(self) -> Sequence[float]:
        """The seat's own, since its last decision."""
        return [episode.waiting[self.seat].reward for episode in self.episodes]

    @cached_property
    def draws(self) -> Array:
        return np.array([episode.draw(self.seat) for episode in self.episodes])

    def take(self, actions: Any) -> None:
        if self.controls.is_numbered:
            actions = np.broadcast_to(actions, len(self.episodes)).tolist()
        for episode, action in zip(self.episodes, actions, strict=True):
            episode.chosen[self.seat] = action
