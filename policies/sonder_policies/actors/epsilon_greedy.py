"""Choosing actions from Q-values: legal ones alone, with a memory of where the agent has been."""

from typing import Any

import numpy as np
from torch import nn

from sonder_envs.arrays import Array, action_type
from sonder_envs.spec import EnvSpec, Grid
from sonder_envs.threads import WORLDS_PER_THREAD
from sonder_policies.actors.base import LearnerActor
from sonder_policies.kernels.action_choice import write_choices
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
    actions: Array = np.empty((parts, len(legal) // parts), action_type(legal.shape[-1]))
    q = np.array(q, np.float32, order="C").reshape(legal.shape)
    write_choices(actions, q, legal, draws, float(epsilon), *memory)
    return actions.ravel()


class EpsilonGreedyActor(LearnerActor):
    """Greedy, but for a move at random where it explores and its draw is below `epsilon`.

    A greedy policy with a small view walks in circles, so each move's Q loses a little for every
    earlier visit to its cell in the episode. `memory` counts those visits.
    """

    def __init__(
        self, network: nn.Module, task: EnvSpec, settings: TrainingSettings, worlds: int
    ) -> None:
        super().__init__(network, task, settings, worlds)
        self.penalty, self._greedy = 0.0, np.ones(worlds)
        if isinstance(grid := task.observation, Grid) and grid.positions:
            self.penalty = settings.memory * task.reward_scale
            self.memory = np.zeros((worlds, grid.height, grid.width), np.int32)
            self._steps = np.array(grid.steps, np.int64)
            self._position = slice(grid.position, grid.position + 2)

    def choose(self, observation: Array, legal: Array, worlds: Array, first: Array) -> Array:
        q = self.scores(observation).reshape(self.settings.seeds, -1, self.task.actions)
        draws = next(self.draws, self._greedy)
        if not self.penalty:
            return choose(q, legal, draws, self.epsilon)
        self.memory[worlds[first]] = 0
        positions = observation[:, self._position].astype(np.int64, order="C")
        memory = positions, worlds, self._steps, self.memory, self.penalty
        return choose(q, legal, draws, self.epsilon, memory)
