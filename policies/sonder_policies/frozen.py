"""Independent agents that are not scripts: a network, a user's function, or chance."""

import operator
import reprlib
from contextlib import suppress
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import nn

from sonder_envs.errors import InputError
from sonder_envs.foreign.encoding import encode
from sonder_envs.plugins import load_callable
from sonder_envs.task import Array, Player, Task, Turn
from sonder_policies.acting import Chooser, choose
from sonder_policies.dqn import QNetwork, load_weights
from sonder_policies.equations import among_legal
from sonder_policies.layers import encoder_for
from sonder_policies.problem import FrozenModule, FrozenNetwork, FrozenRun

NO_MEMORY = np.zeros(0)
ACTIVATIONS = ("ELU", "GELU", "Identity", "ReLU", "SiLU", "Sigmoid", "Tanh")


class RandomPlayer:
    memory = NO_MEMORY

    def act(self, turn: Turn) -> Array:
        return choose(np.zeros(turn.legal.shape), turn.legal, turn.draws, 1.0)


class FunctionPlayer:
    """Calls `function(observation)` with what the PettingZoo environment would give it."""

    memory = NO_MEMORY

    def __init__(self, reference: str) -> None:
        self.reference, self.function = reference, load_callable(reference)

    def act(self, turn: Turn) -> Array:
        count = turn.legal.shape[1]
        return np.array([self._checked(self.function(seen), count) for seen in turn.raw], np.int8)

    def _checked(self, action: Any, count: int) -> int:
        with suppress(TypeError):
            if 0 <= (number := operator.index(action)) < count:
                return number
        raise InputError(
            f"{self.reference} returned {reprlib.repr(action)}, not an action from 0 to {count - 1}"
        )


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


def stack_layers(layers: list[str], weights: bytes) -> nn.Sequential:
    tensors = safetensors.torch.load(weights)
    stack = nn.Sequential()
    for index, name in enumerate(layers):
        if name in ACTIVATIONS:
            stack.append(getattr(nn, name)())
        else:
            outputs, inputs = tensors[f"{index}.weight"].shape
            stack.append(nn.Linear(inputs, outputs, bias=f"{index}.bias" in tensors))
    stack.load_state_dict(tensors)
    return stack.requires_grad_(False)


class ModulePlayer:
    """A stock RLlib module, over the legal actions."""

    memory = NO_MEMORY

    def __init__(self, frozen: FrozenModule, task: Task) -> None:
        self.frozen, self.network = frozen, stack_layers(frozen.layers, frozen.weights)
        self._encode = encoder_for(task.observation)

    def act(self, turn: Turn) -> Array:
        if self.frozen.fields:
            features = torch.from_numpy(encode(self.frozen.fields, turn.raw))
        else:
            features = self._encode(torch.from_numpy(turn.observation))
        out = among_legal(self.network(features), torch.from_numpy(turn.legal))
        if not self.frozen.samples:
            return out.argmax(-1).numpy()
        totals = out.double().softmax(-1).cumsum(-1).numpy()
        return (totals > turn.draws[:, None] * totals[:, -1:]).argmax(-1)


def make_player(policy: str, network: FrozenNetwork | None, task: Task, worlds: int) -> Player:
    if network is None:
        return RandomPlayer() if policy == "random" else FunctionPlayer(policy)
    try:
        if isinstance(network, FrozenRun):
            return RunPlayer(network, worlds)
        return ModulePlayer(network, task)
    except (safetensors.SafetensorError, KeyError, RuntimeError) as error:
        raise InputError(f"the frozen copy of {network.source} is damaged: {error}") from None
