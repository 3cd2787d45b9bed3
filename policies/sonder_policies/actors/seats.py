"""A learner's actor in any seat, whose turns may come in only some of the worlds."""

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
        whole = turn if is_whole else _Padded(turn, self._worlds)
        if self._epsilon is not None:
            self.actor.explore(self._epsilon, whole.draws[None])
        if is_whole:
            return self.actor.act(turn)
        idle = np.setdiff1d(self._worlds, turn.worlds)
        kept, actions = self.memory[idle], self.actor.act(whole)
        self.memory[idle] = kept
        return actions[turn.worlds]


class _Padded:
    """A `Turn` in every world, since each seed of a network takes as many rows."""

    def __init__(self, turn: Turn, worlds: Array) -> None:
        self.seat, self.worlds, self.take, self.raw = turn.seat, worlds, turn.take, ()
        nearest = np.searchsorted(turn.worlds, worlds).clip(max=len(turn.worlds) - 1)
        self.observation, self.legal = turn.observation[nearest], turn.legal[nearest]
        self.first, self.draws = turn.first[nearest], turn.draws[nearest]
