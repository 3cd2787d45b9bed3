"""Gradient descent on one module's loss, on a schedule."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from sonder_policies.clock import Clock
from sonder_policies.data.batches import Batch, Losses
from sonder_policies.interfaces import Metrics
from sonder_policies.layers import Perceptron
from sonder_policies.optimizer import Adam, make_optimizer
from sonder_policies.settings import TrainingSettings


class Trainer:
    """Descends `module.losses`, for `share` minibatches to each one of the acting DQN.

    `minibatches(count, clock)` draws them. `name` is the module's in the model, and in TensorBoard.
    """

    def __init__(
        self,
        name: str,
        module: nn.Module,
        settings: TrainingSettings,
        share: float,
        minibatches: Callable[[int, Clock], Iterable[Batch]],
    ) -> None:
        self.name, self.settings, self.share = name, settings, share
        self.module: Any = module
        self.minibatches = minibatches
        self.optimizer: Adam = make_optimizer(module, settings.learning_rate)

    def sgd_steps(self, count: int, clock: Clock) -> Losses:
        """Returns the minibatches' losses, each shaped [count, seeds]."""
        return self.optimizer.sgd_steps(self.module.losses, self.minibatches(count, clock))

    def steps_due(self, clock: Clock) -> int:
        return clock.updates_due(self.share)

    def update(self, clock: Clock) -> Metrics:
        """The learning rate falls in a straight line to 0."""
        if not self.optimizer.weights or not (count := self.steps_due(clock)):
            return {}
        self.optimizer.slow_to(clock.remaining)
        return self.tagged(self.sgd_steps(count, clock))

    def tagged(self, losses: Losses) -> Metrics:
        name = self.name
        return {f"loss/{name}" if k == "loss" else f"{name}/{k}": v for k, v in losses.items()}

    def get_state(self) -> dict[str, Any]:
        return {"optimizer": self.optimizer.get_state()}

    def set_state(self, state: Mapping[str, Any]) -> None:
        self.optimizer.set_state(state["optimizer"])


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
