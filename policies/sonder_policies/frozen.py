"""Independent agents that are not scripts: a network, a user's function, or chance."""

import reprlib
from typing import Any

import numpy as np
import safetensors.torch
import torch

from sonder_envs.errors import InputError
from sonder_envs.foreign.encoding import encode
from sonder_envs.plugins import load_callable
from sonder_envs.task import Array, Player, Turn
from sonder_policies.acting import Chooser, choose
from sonder_policies.dqn import QNetwork, load_weights
from sonder_policies.problem import FrozenNetwork, FrozenRun

NO_MEMORY = np.zeros(0)


class RandomPlayer:
    memory = NO_MEMORY

    def act(self, turn: Turn) -> Array:
        return choose(np.zeros(turn.legal.shape, np.float32), turn.legal, turn.draws, 1.0)


class FunctionPlayer:
    """Calls `function(observation)` with what the PettingZoo environment would give it."""

    memory = NO_MEMORY

    def __init__(self, reference: str) -> None:
        self.reference, self.function = reference, load_callable(reference)

    def act(self, turn: Turn) -> Array:
        actions: list[Any] = [self.function(observation) for observation in turn.raw]
        for action in actions:
            if not hasattr(action, "__index__") or not 0 <= action < turn.legal.shape[1]:
                raise InputError(
                    f"{self.reference} returned {reprlib.repr(action)}, not an action from 0 to "
                    f"{turn.legal.shape[1] - 1}"
                )
        return np.array([int(action) for action in actions], np.int8)


class RunPlayer:
    """The acting network of a finished run, with its memory."""

    def __init__(self, frozen: FrozenRun, worlds: int) -> None:
        self.frozen = frozen
        self.network = QNetwork(frozen.task, frozen.settings, "frozen")
        tensors = safetensors.torch.load(frozen.weights)
        load_weights(self.network, self.network.state_dict(), tensors, frozen.source)
        self._chooser = Chooser(frozen.task, frozen.settings, worlds)
        self.memory = self._chooser.visits

    def act(self, turn: Turn) -> Array:
        frozen = self.frozen
        if frozen.fields:
            observation = encode(frozen.fields, turn.raw)
        else:
            observation, cells = turn.observation.copy(), frozen.task.grid.cells
            observation[:, :cells] = np.take(frozen.kinds, observation[:, :cells])
        self._chooser.forget(turn.worlds[turn.first])
        q = self.network(torch.from_numpy(observation)[None])[0].numpy()
        return self._chooser.choose(q, observation, turn.legal, worlds=turn.worlds)


def make_player(policy: str, network: FrozenNetwork | None, worlds: int) -> Player:
    if network is not None:
        return RunPlayer(network, worlds)
    return RandomPlayer() if policy == "random" else FunctionPlayer(policy)
