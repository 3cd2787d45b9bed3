"""A learner's actor in any seat, whose turns may come in only some of the worlds."""

from typing import Any

import numpy as np

from sonder_envs.arrays import Array
from sonder_envs.vector_env import Turn
from sonder_policies.actors.base import LearnerActor


class SeatActor:
    """It explores by each turn's own draws, since a seat may have any number of turns."""

    def __init__(self, actor: LearnerActor, worlds: int) -> None:
        self.actor, self.memory, self._worlds = actor, actor.memory, np.arange(worlds)
        self._epsilon: float | None = None

    def explore(self, epsilon: float, draws: Array) -> None:
        self._epsilon = epsilon

    def choose(self, observation: Array, legal: Array, worlds: Array, first: Array) -> Array:
        return self.actor.choose(observation, legal, worlds, first)

    def act(self, turn: Turn) -> Array:
        is_whole = len(turn.worlds) == len(self._worlds)
        whole = turn if is_whole else _padded(turn, self._worlds)
        if self._epsilon is not None:
            self.actor.explore(self._epsilon, whole.draws[None])
        if is_whole:
            return self.actor.act(turn)
        idle = np.setdiff1d(self._worlds, turn.worlds)
        kept, actions = self.memory[idle], self.actor.act(whole)
        self.memory[idle] = kept
        return actions[turn.worlds]


class SeenTurn:
    """A `Turn` whose arrays may be replaced. The rest are the turn's own."""

    def __init__(self, turn: Turn, **arrays: Array) -> None:
        vars(self).update(arrays, _turn=turn)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._turn, name)


def _padded(turn: Turn, worlds: Array) -> Any:
    """In every world, since each seed of a network takes as many rows."""
    nearest = np.searchsorted(turn.worlds, worlds).clip(max=len(turn.worlds) - 1)
    names = ("observation", "legal", "first", "draws")
    return SeenTurn(turn, worlds=worlds, **{name: getattr(turn, name)[nearest] for name in names})
