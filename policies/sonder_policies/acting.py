"""Choosing actions from Q-values: legal ones alone, with a memory of where the agent has been."""

from typing import Any

import numpy as np

from sonder_envs.task import Array, Grid, Task
from sonder_envs.threads import WORLDS_PER_THREAD
from sonder_policies.kernels.choosing import write_choices
from sonder_policies.settings import TrainingSettings

# It has a memory's types, so that the kernel compiles once.
_NO_MEMORY = (
    np.zeros((0, 2), int),
    np.zeros(0, int),
    np.zeros((0, 2), int),
    np.zeros((0, 0, 0), "i4"),
    0.0,
)


def choose(q: Array, legal: Array, draws: Array, epsilon: float, memory: Any = _NO_MEMORY) -> Array:
    """`q` is shaped [worlds, actions], or [seeds, worlds, actions] to spread many over threads."""
    parts = len(q) if q.ndim == 3 and len(legal) >= 2 * WORLDS_PER_THREAD else 1
    actions = np.empty((parts, len(legal) // parts), np.int8)
    q = np.array(q, np.float32, order="C").reshape(legal.shape)
    write_choices(actions, q, legal, draws, float(epsilon), *memory)
    return actions.ravel()


class Chooser:
    """A greedy policy with a small view walks in circles, so each move's Q loses a little for
    every earlier visit to its cell in the episode."""

    def __init__(self, task: Task, settings: TrainingSettings, worlds: int) -> None:
        self.penalty, self.visits = 0.0, np.zeros((worlds, 0, 0), np.int32)
        self._worlds, self._greedy = np.arange(worlds), np.ones(worlds)
        if isinstance(grid := task.observation, Grid) and grid.positions:
            self.penalty = settings.memory * task.reward_scale
            self.visits = np.zeros((worlds, grid.height, grid.width), np.int32)
            self._steps = np.array(grid.steps, np.int64)
            self._position = slice(grid.position, grid.position + 2)

    def choose(
        self,
        q: Array,
        observation: Array,
        legal: Array,
        draws: Array | None = None,
        epsilon: float = 0.0,
        worlds: Array | None = None,
    ) -> Array:
        """An action in each of `worlds`, by default all; at random for a draw below `epsilon`."""
        draws = self._greedy if draws is None else draws
        if not self.penalty:
            return choose(q, legal, draws, epsilon)
        positions = observation[:, self._position].astype(np.int64, order="C")
        worlds = self._worlds if worlds is None else worlds
        memory = positions, worlds, self._steps, self.visits, self.penalty
        return choose(q, legal, draws, epsilon, memory)

    def forget(self, ended: Array) -> None:
        self.visits[ended] = 0
