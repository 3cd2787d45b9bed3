"""The interface of a learner's actor, built-in or a user's own."""

from collections.abc import Iterator

import numpy as np
from torch import nn

from sonder_envs.arrays import Array
from sonder_envs.errors import InputError
from sonder_envs.spec import EnvSpec
from sonder_envs.vector_env import Turn
from sonder_policies.layers import on_arrays
from sonder_policies.settings import TrainingSettings


class LearnerActor:
    """Each seed of `network` acts in an equal, consecutive share of the worlds. A subclass gives
    `choose`, and may keep an array with a row for each world as `memory`."""

    def __init__(
        self, network: nn.Module, task: EnvSpec, settings: TrainingSettings, worlds: int
    ) -> None:
        self.network, self.task, self.settings = network, task, settings
        self.epsilon, self.memory = 0.0, np.zeros((worlds, 0, 0), np.int32)
        self.draws: Iterator[Array] = iter(())
        """While it explores, a draw in [0, 1) for each world at each turn."""
        self._forward = on_arrays(network)

    def take_place(self, place: int) -> None:
        """In a team, it is told its seat's place among those that learn."""

    def explore(self, epsilon: float, draws: Array) -> None:
        """For the next rollout; `draws` is shaped [rounds, worlds]."""
        self.epsilon, self.draws = epsilon, iter(draws)

    def scores(self, observation: Array) -> Array:
        """The network's, [worlds, entries] -> [worlds, actions]."""
        scores = self._forward(observation.reshape(self.settings.seeds, -1, observation.shape[1]))
        return scores.reshape(len(observation), self.task.actions)

    def choose(self, observation: Array, legal: Array, worlds: Array, first: Array) -> Array:
        """An action for each row. `first` marks an episode's first decision."""
        raise NotImplementedError

    def act(self, turn: Turn) -> Array:
        actions = np.asarray(self.choose(turn.observation, turn.legal, turn.worlds, turn.first))
        # The engine's kernels trust both.
        fits = actions.shape == turn.worlds.shape and actions.dtype.kind in "iu"
        if not (fits and actions.min() >= 0 and actions.max() < self.task.actions):
            raise InputError(
                f"{type(self).__name__}.choose must give an action from 0 to "
                f"{self.task.actions - 1} for each of its {len(turn.worlds)} rows"
            )
        return actions
