"""PPO's advantages and all its epochs on a device, as one CUDA graph."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sonder_envs.rollout import Steps
from sonder_envs.spec import EnvSpec
from sonder_policies.clock import Clock
from sonder_policies.data.batches import Losses
from sonder_policies.learners.backends.cpu_ppo import EpochTrainer
from sonder_policies.learners.backends.cuda.availability import choose_device
from sonder_policies.learners.backends.cuda.comparing import made_up_steps, require_same_update
from sonder_policies.learners.backends.cuda.draws import DeviceDraws, check_draws
from sonder_policies.learners.backends.cuda.fused_adam import FusedAdam
from sonder_policies.learners.backends.cuda.graphs import Graphs
from sonder_policies.learners.backends.cuda.network import is_covered
from sonder_policies.learners.backends.cuda.storage import DeviceAdam, move_to
from sonder_policies.learners.backends.cuda.trial import passes, wants_kernels
from sonder_policies.settings import TrainingSettings


def epochs_on_device(ppo: Any) -> "DeviceEpochs | None":
    """None where it trains on the CPU. Under `auto`, only the kernels are worth a GPU."""
    task, settings = ppo.task, ppo.settings
    if ppo.online.body.dense or not (device := choose_device(task, settings)):
        return None
    if (
        wants_kernels(settings, device)
        and is_covered(ppo.online.body)
        and passes("PPO", settings, check_epochs, type(ppo), task, settings, ppo.together, device)
    ):
        return FusedEpochs(ppo, device)
    return None if settings.device == "auto" else DeviceEpochs(ppo, device)


class DeviceEpochs(EpochTrainer):
    """Moves `ppo` to the device, and runs its own `observe`, minibatches and `losses` there."""

    optimizer: DeviceAdam
    adam = DeviceAdam

    def __init__(self, ppo: Any, device: torch.device) -> None:
        move_to(ppo, device)
        super().__init__(ppo.name, ppo, ppo.settings, 1, ppo.minibatches)
        self.optimizer = self.adam(ppo, self.settings.learning_rate)
        self.device, self._graphs = device, Graphs(device)

    @contextmanager
    def acting(self) -> Iterator[Callable[[Tensor], Tensor]]:
        """The acting network as it is now, for observations that are on the device."""
        with self.optimizer.passes():
            yield self.module.online

    def observe(self, steps: Steps, reward: Any, discount: float, states: Any) -> None:
        given = [*steps._replace(reward=reward), *([] if states is None else [states])]
        self._given, self._discount = list(map(torch.as_tensor, given)), discount

    def sgd_steps(self, count: int, clock: Clock) -> Losses:
        groups = self._given[0].shape[:2].numel() // self.settings.seeds // self.module.together
        return self.steps_on(self.draws(clock, self.settings.epochs, groups))

    def draws(self, clock: Clock, *shape: int) -> Tensor:
        return torch.from_numpy(clock.draws(self.name, *shape))

    def steps_on(self, draws: Tensor) -> Losses:
        changed = [*self.optimizer.prepare(), self.module.returns]
        self._graphs.rely_on(changed)
        given = draws, *self._given
        return self._graphs.run(self._epochs, *given, changed=changed, key=self._discount)

    def _epochs(self, draws: Tensor, *given: Any) -> Losses:
        ppo, count = self.module, len(Steps._fields)
        steps, states = Steps(*given[:count]), next(iter(given[count:]), None)
        with self.optimizer.passes():
            ppo.estimate(steps, steps.reward, self._discount, states)
            return self.optimizer.sgd_steps(ppo.losses, ppo.in_order(draws.argsort(stable=True)))


class FusedEpochs(DeviceEpochs):
    """The networks' passes, Adam and the draws are kernels. Its checkpoint is the same."""

    adam = FusedAdam

    def __init__(self, ppo: Any, device: torch.device) -> None:
        super().__init__(ppo, device)
        self._draws = DeviceDraws(self.settings.seed_list, self.name, device)

    def draws(self, clock: Clock, *shape: int) -> Tensor:
        return self._draws(clock.rounds, *shape)


def check_epochs(
    learner: Any, task: EnvSpec, settings: TrainingSettings, together: int, device: torch.device
) -> dict[str, float]:
    """Two seeds of the class `learner` update, in the kernels and in plain torch, from the same
    made-up data. Returns how far each result is off."""
    rounds, worlds, random = 10, -(-50 // together), np.random.default_rng(0)
    small = settings.model_copy(update={"seed": 0, "seeds": 2, "epochs": 1, "minibatches": 2})
    steps, states = made_up_steps(task, rounds, 2 * worlds * together), None
    if task.state:
        shape = rounds + 1, 2 * worlds, task.state
        states = random.integers(len(task.grid.kinds), size=shape, dtype=np.uint8)
    draws = torch.from_numpy(random.random((2, 1, rounds * worlds)))

    def update(trainer: DeviceEpochs) -> Losses:
        trainer.module.together = together
        trainer.observe(steps, steps.reward, settings.discount, states)
        return trainer.steps_on(draws) | {"returns": trainer.module.returns}

    ours, plain = (kind(learner(task, small), device) for kind in (FusedEpochs, DeviceEpochs))
    return require_same_update(update, ours, plain) | check_draws(device)
