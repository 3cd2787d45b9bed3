"""One DQN of a population, trained on a device by batched matrix products."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from sonder_policies.clock import Clock
from sonder_policies.data.batches import Losses
from sonder_policies.learners.backends.cuda.graphs import capture
from sonder_policies.learners.backends.cuda.storage import DeviceAdam, DeviceReplay
from sonder_policies.learners.backends.reference import ReplayTrainer


class DeviceTrainer(ReplayTrainer):
    """Moves `dqn` to the device. It still takes observations from the host, and answers there."""

    optimizer: DeviceAdam
    replay: DeviceReplay

    def __init__(self, dqn: Any, device: torch.device) -> None:
        dqn.to(device)
        dqn.online.dense = dqn.target.dense = True
        super().__init__(dqn)
        self.replay = DeviceReplay(self.settings.seeds, self.settings.replay, device)
        self.optimizer = DeviceAdam(dqn.online, self.settings.learning_rate)
        self.device, self.captures = device, device.type == "cuda"
        self._steps: dict[int, tuple[Tensor, Callable[[], Tensor]]] = {}
        self._addresses: list[int] = []

    def sgd_steps(self, count: int, clock: Clock) -> Losses:
        changed = self.optimizer.prepare()
        addresses = [tensor.data_ptr() for tensor in (*changed, *self.replay.fields.values())]
        # Loading a checkpoint replaces the tensors that the graphs point at.
        if addresses != self._addresses:
            self._steps, self._addresses = {}, addresses
        losses = []
        # A copy from the host waits for the device, so the slots go there all at once.
        for chunk in self.chunks(torch.from_numpy(self.slots(count, clock)).to(self.device)):
            if (rows := chunk.shape[1]) not in self._steps:
                fixed = torch.zeros(chunk.shape, dtype=torch.int64, device=self.device)
                plain = partial(self._steps_on, fixed)
                self._steps[rows] = fixed, capture(plain, changed) if self.captures else plain
            fixed, step = self._steps[rows]
            fixed.copy_(chunk)
            losses.append(step())
        return {"loss": torch.cat(losses)}

    def _steps_on(self, slots: Tensor) -> Tensor:
        minibatches = self.module.minibatches(self.replay.take(slots))
        return self.optimizer.sgd_steps(self.module.losses, minibatches)["loss"]
