"""A DQN whose draws, transitions and updates are all made on the device, in kernels."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sonder_envs.arrays import Array
from sonder_envs.games.batch import Share
from sonder_envs.rollout import Steps
from sonder_envs.spec import EnvSpec
from sonder_policies.clock import Clock
from sonder_policies.data.batches import Losses, rows_by_seed
from sonder_policies.equations import td_target
from sonder_policies.kernels.transitions import FIELDS, write_seed
from sonder_policies.learners.backends.cuda.comparing import (
    made_up_steps,
    require_close,
    require_same_update,
)
from sonder_policies.learners.backends.cuda.draws import DeviceDraws, check_draws
from sonder_policies.learners.backends.cuda.graphs import Graphs
from sonder_policies.learners.backends.cuda.network import SMALLEST, FusedNetwork, is_covered
from sonder_policies.learners.backends.cuda.threads import launch, threaded, upload
from sonder_policies.learners.backends.cuda.trainer import DeviceTrainer
from sonder_policies.learners.backends.cuda.trial import passes, wants_kernels
from sonder_policies.learners.backends.reference import MINIBATCHES_AT_ONCE
from sonder_policies.settings import TrainingSettings


def trainer_on(device: torch.device, dqn: Any, has_usual_loss: bool) -> DeviceTrainer:
    settings, arguments = dqn.settings, (type(dqn), dqn.task, dqn.settings, device)
    is_fused = (
        has_usual_loss
        and wants_kernels(settings, device)
        and is_covered(dqn.online)
        and settings.batch % SMALLEST == 0
        and passes("the DQN", settings, check_updates, *arguments)
    )
    return (FusedTrainer if is_fused else DeviceTrainer)(dqn, device)


class FusedTrainer(DeviceTrainer):
    """Its weights, moments and replay are a `DeviceTrainer`'s, and so is its checkpoint."""

    def __init__(self, dqn: Any, device: torch.device) -> None:
        super().__init__(dqn, device)
        self._online, self._target = FusedNetwork(dqn.online), FusedNetwork(dqn.target)
        self._draws = DeviceDraws(self.settings.seed_list, self.name, device)
        self._first_slots = torch.arange(self.settings.seeds, device=device) * self.replay.capacity
        self._storing = Graphs(device)

    @contextmanager
    def acting(self) -> Iterator[Callable[[Tensor], Tensor]]:
        self._online.refresh()
        yield self._online.values

    def observe(self, steps: Steps, reward: Any, discount: float, span: int) -> None:
        if not isinstance(steps.action, Tensor):
            return super().observe(steps, reward, discount, span)

        def transitions(reward: Tensor, *columns: Any) -> Any:
            steps = Steps(*columns)
            seen, following = steps.observation, steps.next_observation
            like: Any = seen, steps.action, reward, reward, following, steps.next_legal
            out: Any = tuple(map(torch.empty_like, like))
            by_world = tuple(each.swapaxes(0, 1) for each in out)
            launch(_write, reward.shape[1], self.device, by_world, steps, reward, discount, span)
            return rows_by_seed(dict(zip(FIELDS, out, strict=True)), self.settings.seeds)

        given: Any = torch.as_tensor(reward), *steps
        self.replay.add(self._storing.run(transitions, *given, key=(discount, span)))

    def sgd_steps(self, count: int, clock: Clock) -> Losses:
        draws = self._draws(clock.rounds, count * self.settings.batch)
        return self.steps_on(
            (draws * int(self.replay.counts[0, 0])).long() + self._first_slots[:, None]
        )

    def _prepare(self) -> list[Tensor]:
        self._online.refresh()
        self._target.refresh()
        return [*super()._prepare(), self._online.tables]

    def _chunk(self, slots: Tensor) -> Tensor:
        fields, online = self.replay.fields, self._online
        action, reward, discount, legal = (
            fields[name][slots] for name in ("action", "reward", "discount", "next_legal")
        )
        following = online.pack(fields["next_observation"], slots)
        goals = td_target(reward, discount, online(following), self._target(following), legal)
        seen = online.pack(fields["observation"], slots)
        return online.fit(seen, action, goals, self.settings.batch, self.optimizer)


@threaded
def _write(out: Any, steps: Steps, reward: Array, discount: float, span: int, share: Share) -> None:
    """To the CPU's kernel, each world is a seed."""
    for world in range(share[0], share[1]):
        write_seed(out, world, steps, reward, np.float32(discount), span)


def check_updates(
    learner: Any, task: EnvSpec, settings: TrainingSettings, device: torch.device
) -> dict[str, float]:
    """Two seeds of the class `learner` act, store a rollout and update, in the kernels and in
    plain torch, from the same made-up data. Returns how far each result is off."""
    rounds, worlds = 8, 16
    small = settings.model_copy(update={"seed": 0, "seeds": 2, "replay": rounds * worlds})
    ours, plain = (kind(learner(task, small), device) for kind in (FusedTrainer, DeviceTrainer))
    steps = made_up_steps(task, rounds, 2 * worlds)
    there: Any = Steps(*[upload(each, device) for each in steps])
    ours.observe(there, there.reward, settings.discount, settings.steps)
    plain.observe(steps, steps.reward, settings.discount, settings.steps)
    gaps = require_close(ours.replay.fields, plain.replay.fields, 1e-6)
    slots = torch.from_numpy(plain.slots(MINIBATCHES_AT_ONCE, Clock(small))).to(device)
    seen = plain.replay.take(slots[:, : settings.worlds])["observation"]

    def update(trainer: DeviceTrainer) -> Losses:
        with torch.no_grad(), trainer.acting() as network:
            values = {"action values": network(seen)}
        return values | trainer.steps_on(slots)

    return gaps | require_same_update(update, ours, plain) | check_draws(device)
