"""One DQN of a population, trained on a device by plain torch's batched matrix products."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from sonder_policies.clock import Clock
from sonder_policies.data.batches import Losses
from sonder_policies.learners.backends.cuda.graphs import Graphs
from sonder_policies.learners.backends.cuda.storage import DeviceAdam, DeviceReplay, move_to
from sonder_policies.learners.backends.reference import ReplayTrainer


class DeviceTrainer(ReplayTrainer):
    """Moves `dqn` to the device. It still takes observations from the host, and answers there."""

    optimizer: DeviceAdam
    replay: DeviceReplay

    def __init__(self, dqn: Any, device: torch.device) -> None:
        move_to(dqn, device)
        super().__init__(dqn)
        self.replay = DeviceReplay(self.settings.seeds, self.settings.replay, device)
        self.optimizer = DeviceAdam(dqn.online, self.settings.learning_rate)
        self.device, self._graphs = device, Graphs(device)

    @contextmanager
    def acting(self) -> Iterator[Callable[[Tensor], Tensor]]:
        """The acting network as it is now, for observations that are on the device."""
        yield self.module.online

    def sgd_steps(self, count: int, clock: Clock) -> Losses:
        # A copy from the host waits for the device, so the slots go there all at once.
        return self.steps_on(torch.from_numpy(self.slots(count, clock)).to(self.device))

    def steps_on(self, slots: Tensor) -> Losses:
        changed = self._prepare()
        self._graphs.rely_on([*changed, *self.replay.fields.values()])
        losses = [
            self._graphs.run(self._chunk, chunk, changed=changed).clone()
            for chunk in self.chunks(slots)
        ]
        return {"loss": torch.cat(losses)}

    def _prepare(self) -> list[Tensor]:
        """Returns the tensors that a step changes."""
        return self.optimizer.prepare()

    def _chunk(self, slots: Tensor) -> Tensor:
        minibatches = self.module.minibatches(self.replay.take(slots))
        return self.optimizer.sgd_steps(self.module.losses, minibatches)["loss"]
