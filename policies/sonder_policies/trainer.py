"""One DQN of a population, with its replay and its optimizer."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from sonder_envs.task import Array
from sonder_policies.dqn import DQN, Batch
from sonder_policies.kernels.q_learning import learn
from sonder_policies.kernels.transitions import FIELDS
from sonder_policies.optimizer import Adam
from sonder_policies.replay import Replay

# This many minibatches get their targets together, from the same weights.
MINIBATCHES_AT_ONCE = 4


class Trainer:
    def __init__(self, dqn: DQN, replay: Replay, optimizer: Adam, batch: int) -> None:
        self.dqn, self.replay, self.optimizer, self.batch = dqn, replay, optimizer, batch

    def learn(self, slots: Array) -> Tensor:
        """Trains on the replay's `slots` [seeds, rows]; returns losses [minibatches, seeds]."""
        online = self.dqn.online
        if not online.in_kernels:
            return torch.cat([self.descend(chunk) for chunk in self.chunks(slots)])
        replay = tuple(self.replay.fields[name] for name in FIELDS)
        slots, frozen = slots.reshape(len(slots), -1, self.batch), self.dqn.target.arrays()[1]
        return self.optimizer.run(learn, online, slots, MINIBATCHES_AT_ONCE, replay, frozen)

    def chunks(self, slots: Any) -> list[Any]:
        size = MINIBATCHES_AT_ONCE * self.batch
        return [slots[:, top : top + size] for top in range(0, slots.shape[1], size)]

    def minibatches(self, chunk: Any) -> Iterator[Batch]:
        return self.dqn.minibatches(self.replay.take(chunk), self.batch)

    def descend(self, chunk: Any) -> Tensor:
        return self.optimizer.descend(self.dqn.losses, self.minibatches(chunk))["loss"]
