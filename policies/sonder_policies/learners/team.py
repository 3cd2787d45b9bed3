"""Several seats that learn, each with a network of its own or all with one."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from sonder_envs.arrays import Array, library_of, on_host
from sonder_envs.rollout import Rollout
from sonder_envs.spec import EnvSpec
from sonder_policies.actors.reciprocal import CONSIDERATE, MANNERS, ReciprocalActor
from sonder_policies.actors.seats import SeatActor
from sonder_policies.clock import Clock
from sonder_policies.data.streams import steps_of
from sonder_policies.interfaces import Metrics
from sonder_policies.learners.base import Learner
from sonder_policies.registry import build_part, shares_network
from sonder_policies.settings import PAIRINGS, TrainingSettings

# What each rollout counts for in the rates of events.
RECENCY = 0.1


class Role(NamedTuple):
    """What one network plays."""

    seats: list[int]
    manner: int


def manners_in(worlds: Array, seats: Sequence[int]) -> Array:
    """[worlds, seats]. A reciprocal pair trains in each of the PAIRINGS, by the world's number."""
    return (worlds[:, None] % PAIRINGS) >> np.array(seats) & 1


def _task_of(seats: list[int], task: EnvSpec, settings: TrainingSettings) -> EnvSpec:
    """A network's values are in the largest of the units that it is paid in. Inferred rewards come
    in a seat's own, as does the cost of an angle, and true ones in their earner's."""
    is_mixed = settings.inference == "true-rewards" and settings.weighting != "svo"
    scale = max(task.reward_scales[seat] for seat in (task.learners if is_mixed else seats))
    return task.seen_from(seats[0]).model_copy(update={"reward_scale": scale})


class Team(Learner):
    """Each of its `members` is a learner of `settings.algorithm`, to which the seats of its role
    are so many more worlds. `online` is the first seat's network."""

    rates: Tensor
    """With reciprocity, [seeds, MANNERS, events]: each event's amount in a round."""

    def __init__(self, task: EnvSpec, settings: TrainingSettings) -> None:
        nn.Module.__init__(self)
        self.task, self.settings, self.name = task, settings, "learner"
        groups = [task.learners] if shares_network(task, settings) else [[s] for s in task.learners]
        manners = MANNERS[::-1] if settings.reciprocity else [CONSIDERATE]
        self.roles = [Role(seats, manner) for manner in manners for seats in groups]
        self.members: Any = nn.ModuleList()
        for seats, _ in self.roles:
            worlds = settings.worlds * len(seats) // len(manners)
            sizes = {"worlds": worlds, "replay": max(settings.replay, worlds * settings.rollout)}
            own = _task_of(seats, task, settings), settings.model_copy(update=sizes)
            self.members.append(member := build_part("algorithm", *own))
            if task.in_step and not settings.reciprocity:
                member.together = len(seats)
        if settings.reciprocity:
            shape = settings.seeds, len(MANNERS), len(task.named_events)
            self.register_buffer("rates", torch.zeros(shape))

    @property
    def online(self) -> nn.Module:  # type: ignore[override]
        return self.members[0].online

    def network(self, seat: int) -> nn.Module:
        return self._members_in(seat)[-1].online

    def start(self) -> None:
        # In a list, so that their states are saved.
        self._started = list(self.members)
        for member in self.members:
            member.start()

    def actor(self, worlds: int) -> Any:
        return self.actors(worlds)[self.task.learner]

    def actors(self, worlds: int, training: Array | None = None) -> dict[int, Any]:
        return {seat: self._actor(seat, worlds, training) for seat in self.task.learners}

    def learn_from(self, rollout: Rollout, reward: Array, discount: float) -> None:
        """`reward` is shaped [rows, worlds, learning seats]."""
        settings, learners = self.settings, self.task.learners
        worlds = np.tile(np.arange(settings.worlds), settings.seeds)
        for (seats, manner), member in zip(self.roles, self.members, strict=True):
            paid, chosen = reward[..., [learners.index(seat) for seat in seats]], None
            if settings.reciprocity:
                chosen = manners_in(worlds, seats) == manner
            if manner != CONSIDERATE:
                paid = library_of(paid).stack([rollout.true_rewards(seat) for seat in seats], -1)
            steps = steps_of(rollout, seats, paid, settings.seeds, chosen)
            member.states = rollout.states if chosen is None else None
            member.observe(steps, steps.reward, discount)
        if settings.reciprocity:
            self._count_events(rollout, manners_in(worlds, learners))

    def update(self, clock: Clock) -> Metrics:
        metrics: Metrics = {}
        for (seats, manner), member in zip(self.roles, self.members, strict=True):
            whose = f"/{self.task.agents[seats[0]]}" * (seats != self.task.learners)
            whose += "/selfish" * (manner != CONSIDERATE)
            metrics |= {tag + whose: each for tag, each in (member.update(clock) or {}).items()}
        return metrics

    def _members_in(self, seat: int) -> list[Learner]:
        """In the order of MANNERS."""
        pairs = zip(self.roles, self.members, strict=True)
        return [member for role, member in pairs if seat in role.seats][::-1]

    def _actor(self, seat: int, worlds: int, training: Array | None) -> SeatActor | ReciprocalActor:
        policies = [SeatActor(member.actor(worlds), worlds) for member in self._members_in(seat)]
        for policy in policies:
            policy.actor.take_place(self.task.learners.index(seat))
        if not self.settings.reciprocity:
            return policies[0]
        fixed = None if training is None else manners_in(training, [seat])[:, 0]
        return ReciprocalActor(policies, self.rates.numpy(), fixed)

    def _count_events(self, rollout: Rollout, manners: Array) -> None:
        amounts, present = rollout.event_amounts(self.task.learners)
        seeds, rounds = self.settings.seeds, len(rollout.steps.ended)
        means = on_host((amounts * present[..., None]).sum(0)) / rounds
        for manner in MANNERS:
            now = means[manners == manner].reshape(seeds, -1, means.shape[-1]).mean(1)
            self.rates[:, manner] += RECENCY * (torch.from_numpy(now) - self.rates[:, manner])
