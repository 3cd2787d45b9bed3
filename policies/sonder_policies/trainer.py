"""Gradient descent on one module's loss, on a schedule."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from torch import nn

from sonder_policies.clock import Clock
from sonder_policies.data.batches import Batch, Losses
from sonder_policies.interfaces import Metrics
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

    def update(self, clock: Clock) -> Metrics:
        """The learning rate falls in a straight line to 0."""
        if not self.optimizer.weights or not (count := clock.updates_due(self.share)):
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
