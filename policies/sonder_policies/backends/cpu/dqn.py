"""A DQN's updates for a whole rollout, in one call of a kernel."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sonder_policies.backends.cpu.q_learning import learn
from sonder_policies.backends.cpu.transitions import FIELDS
from sonder_policies.backends.reference import MINIBATCHES_AT_ONCE, ReplayTrainer
from sonder_policies.clock import Clock
from sonder_policies.data.batches import Losses
from sonder_policies.layers import Perceptron
from sonder_policies.optimizer import Adam


def run_kernel(
    kernel: Callable[..., None], optimizer: Adam, network: Perceptron, *arguments: Any
) -> Tensor:
    """Lets `fit` or `learn` take the optimizer's steps on `network`, which must be all that it
    trains. The first argument is shaped [seeds, minibatches, ...], and the losses returned
    [minibatches, seeds]."""
    states, (group,) = list(map(optimizer.state_of, optimizer.weights)), optimizer.param_groups
    moments = tuple(state["moments"].numpy() for state in states)
    losses = np.empty(arguments[0].shape[:2], np.float32)
    kernel(*arguments, *network.arrays(), moments, int(states[0]["step"]), group["lr"], losses)
    for state in states:
        state["step"] += losses.shape[1]
    return torch.from_numpy(losses.T)


class KernelTrainer(ReplayTrainer):
    def sgd_steps(self, count: int, clock: Clock) -> Losses:
        dqn, replay = self.module, tuple(self.replay.fields[name] for name in FIELDS)
        slots = self.slots(count, clock).reshape(self.settings.seeds, count, -1)
        arguments = slots, MINIBATCHES_AT_ONCE, replay, dqn.target.arrays()[1]
        return {"loss": run_kernel(learn, self.optimizer, dqn.online, *arguments)}
