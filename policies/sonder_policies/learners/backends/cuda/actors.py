"""The learners' actors, for worlds that are on a device."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sonder_envs.arrays import Array
from sonder_envs.games.batch import Share
from sonder_policies.actors.epsilon_greedy import EpsilonGreedyActor
from sonder_policies.actors.sampling import sample_action
from sonder_policies.kernels.action_choice import choose_seed
from sonder_policies.learners.backends.cuda.threads import launch, threaded, upload
from sonder_policies.learners.backends.cuda.worlds import DeviceWorlds, Policy


class DeviceEpsilonGreedy:
    """Stands in for a DQN's `actor`, and has a copy of its `memory`."""

    def __init__(self, actor: EpsilonGreedyActor, trainer: Any, worlds: DeviceWorlds) -> None:
        self._actor, self._trainer, self._worlds = actor, trainer, worlds
        self.memory = upload(actor.memory, worlds.device)
        self._steps = upload(np.array(actor.task.grid.steps), worlds.device)
        self._rows = torch.arange(worlds.count, device=worlds.device)

    @contextmanager
    def policy(self, epsilon: Tensor, draws: Tensor) -> Iterator[Policy]:
        """For one rollout; `draws` is shaped [rounds, worlds]."""
        actor = self._actor

        def choose(observation: Tensor, legal: Tensor, row: int) -> Tensor:
            q = _scores(network, observation, actor.settings.seeds)
            positions = observation[0, :, actor.task.grid.position :]
            memory = positions, self._rows, self._steps, self.memory
            given = q[0], legal[0], draws[row], epsilon, memory, actor.penalty
            return epsilon_greedy(self._worlds, *given)

        with self._trainer.acting() as network:
            yield choose


def epsilon_greedy(
    worlds: DeviceWorlds,
    q: Tensor,
    legal: Tensor,
    draws: Tensor,
    epsilon: Tensor,
    memory: tuple[Tensor, ...] | None = None,
    penalty: float = 0.0,
) -> Tensor:
    """[1, worlds]. `memory` is that of `write_choices`, and is not read without a `penalty`."""
    actions = q.new_empty((len(q), 1), dtype=torch.int8)
    if memory is None:
        kinds = (2, torch.uint8), (1, torch.int64), (2, torch.int64), (3, torch.int32)
        memory = tuple(q.new_empty([1] * axes, dtype=kind) for axes, kind in kinds)
    given = worlds.worlds, actions, q.contiguous(), legal, draws, epsilon, memory, penalty
    launch(_choose, len(q), q.device, *given)
    return actions.view(1, -1)


class DeviceSampling:
    """Stands in for the actors of one PPO learner, or of a team of them.

    Each of `roles` has a trainer, its seats, and where it plays them: [seats, worlds].
    """

    def __init__(self, roles: list[tuple[Any, list[int], Array]], worlds: DeviceWorlds) -> None:
        self._worlds, self._trainers = worlds, [trainer for trainer, *_ in roles]
        self._places = [upload(np.searchsorted(worlds.seats, r[1]), worlds.device) for r in roles]
        self._plays = [upload(plays, worlds.device) for *_, plays in roles]
        self._seats = upload(np.array(worlds.seats), worlds.device)
        self.memory = self._seats[:0]

    @contextmanager
    def policy(self, epsilon: Tensor, draws: Tensor) -> Iterator[Policy]:
        """It draws by each turn's own chance, as on the host."""
        seeds = self._trainers[0].settings.seeds

        def choose(observation: Tensor, legal: Tensor, row: int) -> Tensor:
            if len(networks) == 1:
                logits = _scores(networks[0], observation, seeds)
            else:
                logits = torch.zeros_like(legal, dtype=torch.float32)
                for network, places, plays in zip(networks, self._places, self._plays, strict=True):
                    own = _scores(network, observation[places], seeds)
                    logits.index_copy_(0, places, own.where(plays[..., None], logits[places]))
            actions = legal.new_empty(legal.shape[:2], dtype=torch.int8)
            given = logits.double(), legal, self._worlds.draws()[self._seats], actions
            launch(_sample, actions.numel(), legal.device, *(each.flatten(0, 1) for each in given))
            return actions

        with ExitStack() as stack:
            networks = [stack.enter_context(each.acting()) for each in self._trainers]
            yield choose


def _scores(network: Callable[[Tensor], Tensor], observation: Tensor, seeds: int) -> Tensor:
    """[seats, worlds, entries] -> [seats, worlds, actions]"""
    rows = observation.unflatten(1, (seeds, -1)).swapaxes(0, 1).flatten(1, 2)
    return network(rows).unflatten(1, (len(observation), -1)).swapaxes(0, 1).flatten(1, 2)


@threaded
def _choose(
    worlds: Array,
    out: Array,
    q: Array,
    legal: Array,
    draws: Array,
    epsilon: Array,
    memory: Any,
    penalty: float,
    share: Share,
) -> None:
    """To the CPU's kernel, each world is a seed."""
    visits = memory[3]
    for index in range(share[0], share[1]):
        for y in range(visits.shape[1] if penalty and worlds[index].round == 0 else 0):
            for x in range(visits.shape[2]):
                visits[index, y, x] = 0
        choose_seed(out, index, q, legal, draws, epsilon[0], memory, penalty)


@threaded
def _sample(logits: Array, legal: Array, draws: Array, actions: Array, share: Share) -> None:
    for row in range(share[0], share[1]):
        actions[row] = sample_action(logits[row], legal[row], draws[row])
