"""Choosing actions from Q-values: legal ones alone, with a memory of where the agent has been."""

import numba
import numpy as np

from sonder_envs.task import Array, Grid, Task
from sonder_policies.kernels.rows import best_legal
from sonder_policies.settings import TrainingSettings


@numba.njit(cache=True)
def _remember(
    q: Array, position: Array, worlds: Array, steps: Array, visits: Array, penalty: float
) -> None:
    _, height, width = visits.shape
    for row, world in enumerate(worlds):
        x, y = position[row, 0], position[row, 1]
        visits[world, y, x] += 1
        for action in range(len(steps)):
            to_x, to_y = x + steps[action, 0], y + steps[action, 1]
            if 0 <= to_x < width and 0 <= to_y < height:
                q[row, action] -= penalty * visits[world, to_y, to_x]


@numba.njit(cache=True)
def choose(q: Array, legal: Array, draws: Array, epsilon: float) -> Array:
    actions = np.zeros(len(q), np.int8)
    for world in range(len(q)):
        actions[world] = best_legal(q[world], legal[world])
        if draws[world] < epsilon:
            skip = int(draws[world] / epsilon * legal[world].sum())
            for action in range(q.shape[1]):
                skip -= legal[world, action]
                if skip < 0:
                    actions[world] = action
                    break
    return actions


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
        q = np.array(q, np.float32, order="C")
        if self.penalty:
            position = observation[:, self._position].astype(np.int64)
            worlds = self._worlds if worlds is None else worlds
            _remember(q, position, worlds, self._steps, self.visits, self.penalty)
        return choose(q, legal, self._greedy if draws is None else draws, epsilon)

    def forget(self, ended: Array) -> None:
        self.visits[ended] = 0
