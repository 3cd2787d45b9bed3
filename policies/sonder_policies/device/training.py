"""One DQN of a population, trained on a device by batched matrix products."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from sonder_envs.task import Array
from sonder_policies.device.graphs import capture
from sonder_policies.device.storage import DeviceAdam, DeviceReplay
from sonder_policies.dqn import DQN
from sonder_policies.settings import TrainingSettings
from sonder_policies.trainer import Trainer


class DeviceTrainer(Trainer):
    """Moves `dqn` to the device. It still takes observations from the host, and answers there."""

    optimizer: DeviceAdam

    def __init__(self, dqn: DQN, settings: TrainingSettings, device: torch.device) -> None:
        dqn.to(device)
        dqn.online.dense = dqn.target.dense = True
        replay = DeviceReplay(settings.seeds, settings.replay, device)
        super().__init__(
            dqn, replay, DeviceAdam(dqn.online, settings.learning_rate), settings.batch
        )
        self.device = device
        self.captures = device.type == "cuda"
        self._steps: dict[int, tuple[Tensor, Callable[[], Tensor]]] = {}
        self._addresses: list[int] = []

    def learn(self, slots: Array) -> Tensor:
        changed = self.optimizer.prepare()
        addresses = [tensor.data_ptr() for tensor in (*changed, *self.replay.fields.values())]
        # Loading a checkpoint replaces the tensors that the graphs point at.
        if addresses != self._addresses:
            self._steps, self._addresses = {}, addresses
        losses = []
        # A copy from the host waits for the device, so the slots go there all at once.
        for chunk in self.chunks(torch.from_numpy(slots).to(self.device)):
            if (rows := chunk.shape[1]) not in self._steps:
                fixed = torch.zeros(chunk.shape, dtype=torch.int64, device=self.device)
                plain = partial(self.descend, fixed)
                self._steps[rows] = fixed, capture(plain, changed) if self.captures else plain
            fixed, step = self._steps[rows]
            fixed.copy_(chunk)
            losses.append(step())
        return torch.cat(losses)
