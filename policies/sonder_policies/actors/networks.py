"""Frozen networks as independent agents: a finished run's, or a stock RLlib module's."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import safetensors.torch
import torch
from torch import nn

from sonder_envs.adapters.encoding import encode
from sonder_envs.adapters.pictures import encode_pictures
from sonder_envs.arrays import Array
from sonder_envs.errors import InputError
from sonder_envs.rollout import Rollout
from sonder_envs.sight import Frames
from sonder_envs.spec import EnvSpec
from sonder_envs.vector_env import Actor, Turn
from sonder_policies.actors.controls import NO_MEMORY
from sonder_policies.actors.sampling import sample_actions
from sonder_policies.actors.seats import SeenTurn
from sonder_policies.layers import encoder_for, load_weights
from sonder_policies.problem import FrozenModule, FrozenNetwork, FrozenRun
from sonder_policies.registry import build_learner, is_kept

ACTIVATIONS = ("ELU", "GELU", "Identity", "ReLU", "SiLU", "Sigmoid", "Tanh")


class RunActor:
    """A finished run's learner, which reads the observations as it did at home."""

    def __init__(self, frozen: FrozenRun, worlds: int) -> None:
        self.frozen, learner = frozen, build_learner(frozen.task, frozen.settings)
        self.network = learner.online if frozen.seat is None else learner
        names = [name for name in self.network.state_dict() if is_kept(f"learner.{name}")]
        load_weights(self.network, names, safetensors.torch.load(frozen.weights), frozen.source)
        seat = frozen.task.learner if frozen.seat is None else frozen.seat
        self.actor = learner.actors(worlds)[seat]
        self.memory, self.watches = self.actor.memory, frozen.settings.reciprocity
        self._frames = Frames(frozen.task, worlds)
        if frozen.task.history > 1:
            # A checkpoint takes one array, which here has the frames and then the actor's own.
            size = Frames.nbytes(frozen.task, worlds)
            self.memory = np.zeros(size + self.actor.memory.nbytes, np.uint8)
            self._frames = Frames(frozen.task, worlds, self.memory[:size])
            self._own = self.memory[size:]
            self._own[:] = self.actor.memory.reshape(-1).view(np.uint8)

    def act(self, turn: Turn) -> Array:
        frozen = self.frozen
        turn = getattr(turn, "plain", turn)
        if frozen.task.pictures:
            observation = encode_pictures(frozen.task.pictures, frozen.fields, turn.raw)
        elif frozen.fields:
            observation = encode(frozen.fields, turn.raw)
        else:
            observation, cells = turn.observation.copy(), frozen.task.grid.cells
            observation[:, :cells] = np.take(frozen.kinds, turn.observation[:, :cells])
        legal = _resized(turn.legal, frozen.task.actions)
        observation = self._frames.push(turn.worlds, observation, turn.first)
        with self._remembering():
            return self.actor.act(SeenTurn(turn, observation=observation, legal=legal))

    def watch(self, round_: Rollout) -> None:
        with self._remembering():
            self.actor.watch(round_)

    def read(self, own: Array, partner: Array) -> None:
        with self._remembering():
            self.actor.read(own, partner)

    @contextmanager
    def _remembering(self) -> Iterator[None]:
        is_apart = self.frozen.task.history > 1 and self.actor.memory.size
        if is_apart:
            self.actor.memory.reshape(-1).view(np.uint8)[:] = self._own
        yield
        if is_apart:
            self._own[:] = self.actor.memory.reshape(-1).view(np.uint8)


def _resized(legal: Array, actions: int) -> Array:
    """Where a team's seats are unequal, their masks are padded to one size."""
    if (missing := actions - legal.shape[1]) == 0:
        return legal
    return np.pad(legal[:, :actions], [(0, 0), (0, max(0, missing))])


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


class ModuleActor:
    """A stock RLlib module, over the legal actions."""

    memory = NO_MEMORY

    def __init__(self, frozen: FrozenModule, task: EnvSpec) -> None:
        self.frozen, self.network = frozen, stack_layers(frozen.layers, frozen.weights)
        self._encode = encoder_for(task.observation)

    def act(self, turn: Turn) -> Array:
        draws = turn.draws if self.frozen.samples else None
        scores = self.network(self._features(turn))
        return sample_actions(scores, _resized(turn.legal, scores.shape[1]), draws)

    def _features(self, turn: Turn) -> torch.Tensor:
        fields, seen = self.frozen.fields, self.frozen.filter
        if fields:
            values = encode(fields, turn.raw)
        else:
            values = self._encode(torch.from_numpy(turn.observation)).numpy()
        if seen is None:
            return torch.from_numpy(values)
        if seen.in_float64 and fields:
            values = np.hstack(
                [f.measure(turn.raw) if f.is_scaled else f.encode(turn.raw) for f in fields]
            )
        limit = seen.clip or np.inf
        return torch.from_numpy(((values - seen.mean) / seen.spread).clip(-limit, limit)).float()


def network_actor(network: FrozenNetwork, task: EnvSpec, worlds: int) -> Actor:
    try:
        if isinstance(network, FrozenRun):
            return RunActor(network, worlds)
        return ModuleActor(network, task)
    except (safetensors.SafetensorError, KeyError, RuntimeError) as error:
        raise InputError(f"the frozen copy of {network.source} is damaged: {error}") from None
