"""One DQN of a population, trained on a device by batched matrix products."""

from collections.abc import Callable, Iterable
from functools import partial

import torch
from torch import Tensor

from sonder_envs.task import Array
from sonder_policies.device.graphs import capture
from sonder_policies.device.storage import DeviceAdam, DeviceReplay
from sonder_policies.dqn import DQN, Losses
from sonder_policies.settings import TrainingSettings


class DeviceTrainer:
    """Moves `dqn` to the device. It still takes observations from the host, and answers there."""

    def __init__(self, dqn: DQN, settings: TrainingSettings, device: torch.device) -> None:
        self.dqn, self.device, self.batch = dqn.to(device), device, settings.batch
        dqn.online.dense = dqn.target.dense = True
        self.replay = DeviceReplay(settings.seeds, settings.replay, device)
        self.optimizer = DeviceAdam(dqn.online, settings.learning_rate)
        self.captures = device.type == "cuda"
        self._steps: dict[int, tuple[Tensor, Callable[[], Tensor]]] = {}
        self._addresses: list[int] = []

    def learn(self, chunks: Iterable[Array]) -> list[Losses]:
        """Each chunk holds the replay's slots for a few minibatches: [seeds, rows]."""
        changed = self.optimizer.prepare()
        addresses = [tensor.data_ptr() for tensor in (*changed, *self.replay.fields.values())]
        # Loading a checkpoint replaces the tensors that the graphs point at.
        if addresses != self._addresses:
            self._steps, self._addresses = {}, addresses
        losses = []
        for chunk in chunks:
            if (rows := chunk.shape[1]) not in self._steps:
                slots = torch.zeros(chunk.shape, dtype=torch.int64, device=self.device)
                plain = partial(self.descend, slots)
                self._steps[rows] = slots, capture(plain, changed) if self.captures else plain
            slots, step = self._steps[rows]
            slots.copy_(torch.from_numpy(chunk))
            losses += [{"loss": loss} for loss in step()]
        return losses

    def descend(self, slots: Tensor) -> Tensor:
        """Returns the losses, [minibatches, seeds]. Nothing in it passes through the host."""
        losses = []
        for batch in self.dqn.minibatches(self.replay.take(slots), self.batch):
            loss = self.dqn.losses(batch)["loss"]
            self.optimizer.minimize(loss.sum())
            losses.append(loss.detach())
        return torch.stack(losses)
