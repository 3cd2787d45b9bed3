"""Collecting the rollouts of training on the device where the learner trains."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn

from sonder_envs.arrays import Array, on_host
from sonder_envs.rollout import Rollout
from sonder_envs.spec import EnvSpec
from sonder_envs.vector_env import Actor
from sonder_policies.collection.exploration import TrainingCollector, epsilon_at
from sonder_policies.data.device_rollout import DeviceRollout
from sonder_policies.learners.backends.cuda.actors import DeviceEpsilonGreedy, DeviceSampling
from sonder_policies.learners.backends.cuda.comparing import require_close
from sonder_policies.learners.backends.cuda.draws import DeviceDraws
from sonder_policies.learners.backends.cuda.graphs import Graphs
from sonder_policies.learners.backends.cuda.trial import passes, wants_kernels
from sonder_policies.learners.backends.cuda.worlds import can_play, worlds_on
from sonder_policies.learners.base import Learner
from sonder_policies.learners.team import Team, manners_in
from sonder_policies.problem import Problem
from sonder_policies.registry import build_learner, uses_beta
from sonder_policies.settings import TrainingSettings

# The check plays to the end of an episode, if that comes within so many rounds.
LONGEST_CHECK = 256


def collector_for(
    problem: Problem,
    learner: Learner,
    others: Mapping[int, Actor] | None = None,
    part: int = 0,
    parts: int = 1,
) -> TrainingCollector:
    """A `TrainingCollector`, which plays on the learner's device if the kernels cover the run."""
    host, settings = TrainingCollector(problem, learner, others, part, parts), learner.settings
    devices = {getattr(getattr(m, "trainer", None), "device", None) for m in _members(learner)}
    device: Any = None if None in devices else devices.pop()
    is_alone_or_ppo = settings.algorithm == "ppo" or not isinstance(learner, Team)
    if (
        device
        and parts == 1
        and problem.task.acting is problem.task
        and is_alone_or_ppo
        and not (settings.own_learner or uses_beta(settings) or problem.policies)
        and wants_kernels(settings, device)
        and can_play(host.env, problem.task.learners)
        and passes("the game", settings, check_play, problem, settings, device)
    ):
        return DeviceCollector(problem, learner, device)
    return host


def _members(learner: Learner) -> list[Any]:
    return list(learner.members) if isinstance(learner, Team) else [learner]


class DeviceCollector(TrainingCollector):
    """A rollout is one CUDA graph. Its state is a `TrainingCollector`'s."""

    def __init__(self, problem: Problem, learner: Any, device: torch.device) -> None:
        super().__init__(problem, learner)
        self._worlds = worlds_on(device, self.env, problem.task.learners)
        self._graphs, self._first = Graphs(device), self.actors[problem.task.learner]
        self._draws = DeviceDraws(self.settings.seed_list, "exploring", device)
        self._actor: DeviceEpsilonGreedy | DeviceSampling
        if self.settings.algorithm == "dqn":
            self._actor = DeviceEpsilonGreedy(cast(Any, self._first), learner.trainer, self._worlds)
        else:
            self._actor = DeviceSampling(list(_roles(learner)), self._worlds)

    def draws(self, rounds_done: int) -> Any:
        settings = self.settings
        draws = self._draws(rounds_done, settings.next_rollout(rounds_done), settings.worlds)
        return draws.swapaxes(0, 1).flatten(1)

    def collect(self, rounds_done: int) -> Rollout:
        draws = self.draws(rounds_done)
        epsilon = draws.new_full([1], epsilon_at(rounds_done, self.settings))
        changed = [*self._worlds.changed, self._actor.memory]
        rollout, totals = self._graphs.run(self._play, epsilon, draws, changed=changed)
        # A user's own part reads NumPy arrays.
        if self.settings.own_parts:
            return rollout.mapped(on_host)
        sums = on_host(totals)
        return DeviceRollout(**vars(rollout), totals=(sums[:, 0], sums[:, 1:]))

    @torch.no_grad()
    def _play(self, epsilon: Tensor, draws: Tensor) -> tuple[Rollout, Tensor]:
        with self._actor.policy(epsilon, draws) as policy:
            rollout: Any = self._worlds.play(len(draws), policy, self._watches)
        # An outcome is 0 where no episode ended, and NaN where one was cut short.
        outcome = rollout.steps.outcome
        episodes = (rollout.steps.ended & ~outcome[..., 0].isnan()).sum(0)
        totals = torch.cat([episodes[:, None], outcome.nansum(0)], 1)
        return rollout, totals.unflatten(0, (self.settings.seeds, -1)).sum(1)

    def get_state(self) -> dict[str, Any]:
        self._worlds.store()
        if self._actor.memory.numel():
            self._first.memory[:] = on_host(self._actor.memory)
        return super().get_state()

    def set_state(self, state: Mapping[str, Any]) -> None:
        super().set_state(state)
        self._worlds.load()
        if self._actor.memory.numel():
            self._actor.memory.copy_(torch.from_numpy(self._first.memory))


def _roles(learner: Any) -> Iterator[tuple[Any, list[int], Array]]:
    settings = learner.settings
    worlds = np.tile(np.arange(settings.worlds), settings.seeds)
    roles = learner.roles if isinstance(learner, Team) else [(learner.task.learners, 0)]
    for member, (seats, manner) in zip(_members(learner), roles, strict=True):
        plays = np.equal(manners_in(worlds, seats).T, manner) | (not settings.reciprocity)
        yield member.trainer, seats, plays


def check_play(
    problem: Problem, settings: TrainingSettings, device: torch.device
) -> dict[str, float]:
    """Two seeds play on the device and on the host, with the same draws and the same scores."""
    worlds = min(settings.worlds, 64)
    rounds = worlds * min(problem.game.file.max_rounds + 2, LONGEST_CHECK)
    sizes = {"seed": 0, "seeds": 2, "worlds": worlds, "rounds": rounds, "explore": 0.5}
    learner = build_learner(problem.task, small := settings.model_copy(update=sizes))
    for number, member in enumerate(_members(learner)):
        member.online = vars(member)["trainer"] = _MadeUpScores(problem.task, small, number, device)
    ours, host = DeviceCollector(problem, learner, device), TrainingCollector(problem, learner)
    gaps: dict[str, float] = {}
    for done in range(0, rounds, worlds * small.rollout):
        draws = np.ascontiguousarray(on_host(ours.draws(done)))
        for seat in problem.task.learners:
            cast(Any, host.actors[seat]).explore(epsilon_at(done, small), draws)
        played = ours.collect(done), host.play(len(draws), host._watches)
        gaps |= require_close(_arrays_of(played[0]), _arrays_of(played[1]), 1e-6)
    return gaps


def _arrays_of(rollout: Rollout) -> dict[str, Array]:
    arrays = {} if rollout.states is None else {"states": rollout.states}
    for name in ("steps", "moves")[: 1 + (rollout.moves is not None)]:
        arrays |= {f"{name}.{k}": v for k, v in getattr(rollout, name)._asdict().items()}
    return arrays


class _MadeUpScores(nn.Module):
    """Stands in for a network and its trainer. It looks its scores up by a hash of the view, so
    that no rounding can part the two plays."""

    HASHES = 101

    def __init__(
        self, task: EnvSpec, settings: TrainingSettings, number: int, device: torch.device
    ) -> None:
        super().__init__()
        random, self.settings = torch.Generator().manual_seed(number), settings
        shape = settings.seeds, self.HASHES, task.actions
        self.table = (task.reward_scale * torch.rand(shape, generator=random)).to(device)
        self.factors = torch.randperm(task.observation.entries, generator=random).to(device)

    def forward(self, observation: Tensor) -> Tensor:
        hashes = (observation.to(self.table.device) * self.factors).sum(-1, True) % self.HASHES
        return self.table.take_along_dim(hashes, 1).to(observation.device)

    @contextmanager
    def acting(self) -> Iterator[Callable[[Tensor], Tensor]]:
        yield self
