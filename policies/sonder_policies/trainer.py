"""One DQN of a population, with its replay and its optimizer."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from sonder_envs.task import Array
from sonder_policies.dqn import DQN
from sonder_policies.optimizer import Adam
from sonder_policies.replay import Replay


class Trainer:
    def __init__(self, dqn: DQN, replay: Replay, optimizer: Adam, batch: int) -> None:
        self.dqn, self.replay, self.optimizer, self.batch = dqn, replay, optimizer, batch

    def learn(self, chunks: Iterable[Array]) -> Tensor:
        """Each chunk holds the replay's slots for a few minibatches: [seeds, rows].

        Returns the losses, [minibatches, seeds].
        """
        return torch.cat([self.descend(slots) for slots in chunks])

    def descend(self, slots: Any) -> Tensor:
        rows, online = self.replay.take(slots), self.dqn.online
        if online.in_kernels:
            columns = rows["observation"], rows["action"], self.dqn.targets(rows)
            return self.optimizer.fit(online, *columns, size=self.batch)
        batches = self.dqn.minibatches(rows, self.batch)
        return self.optimizer.descend(self.dqn.losses, batches)["loss"]
