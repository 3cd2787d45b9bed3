"""A population of double DQNs."""

from collections.abc import Iterator
from typing import Any

import torch

from sonder_envs.arrays import Array
from sonder_envs.rollout import Steps
from sonder_envs.spec import EnvSpec
from sonder_policies.clock import Clock
from sonder_policies.data.batches import Batch, Losses
from sonder_policies.equations import squared_error, td_target, value_of
from sonder_policies.interfaces import Metrics
from sonder_policies.layers import QNetwork, frozen_copy
from sonder_policies.learners.backends.cpu import KernelTrainer
from sonder_policies.learners.backends.cuda.availability import choose_device
from sonder_policies.learners.backends.cuda.fused import trainer_on
from sonder_policies.learners.backends.reference import ReplayTrainer
from sonder_policies.learners.base import Learner
from sonder_policies.settings import TrainingSettings


class DQNLearner(Learner):
    online: QNetwork

    def __init__(self, task: EnvSpec, settings: TrainingSettings, name: str = "learner") -> None:
        super().__init__(task, settings, name)
        self.n_step, self.share = settings.steps, 1.0

    def __setattr__(self, name: str, value: Any) -> None:
        """The target network follows `online`, which a subclass may replace."""
        super().__setattr__(name, value)
        if name == "online":
            self.target = frozen_copy(value)

    def start(self) -> None:
        is_usual = type(self.online) is QNetwork
        if is_usual and (device := choose_device(self.task, self.settings)):
            self.trainer: ReplayTrainer = trainer_on(device, self, type(self) is DQNLearner)
        # The kernel has this class's loss compiled in, and a subclass may have another.
        elif type(self) is DQNLearner and self.online.in_kernels:
            self.trainer = KernelTrainer(self)
        else:
            self.trainer = ReplayTrainer(self)

    def observe(self, steps: Steps, reward: Array, discount: float) -> None:
        self.trainer.observe(steps, reward, discount, self.n_step)

    def update(self, clock: Clock) -> Metrics:
        metrics = self.trainer.update(clock)
        if clock.due(self.settings.target_every):
            self.target.load_state_dict(self.online.state_dict())
        return metrics

    @torch.no_grad()
    def targets(self, batch: Batch) -> torch.Tensor:
        following = batch["next_observation"]
        return td_target(
            batch["reward"],
            batch["discount"],
            self.online(following),
            self.target(following),
            batch["next_legal"],
        )

    def minibatches(self, rows: Batch) -> Iterator[Batch]:
        """Targets are worked out for several minibatches at once, in fewer and larger calls."""
        columns = (rows["observation"], rows["action"].long(), self.targets(rows))
        for parts in zip(*(each.split(self.settings.batch, 1) for each in columns), strict=True):
            yield dict(zip(("observation", "action", "target"), parts, strict=True))

    def losses(self, batch: Batch) -> Losses:
        """The squared TD error; `batch["target"]` comes from `targets`."""
        value = value_of(self.online(batch["observation"]), batch["action"])
        return {"loss": squared_error(value, batch["target"], self.task.reward_scale)}
