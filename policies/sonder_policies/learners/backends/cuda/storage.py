"""The replay and Adam's state on a device. Their checkpoints are the same as the CPU's."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from sonder_envs.arrays import Array
from sonder_policies.data.batches import Batch
from sonder_policies.data.replay import Replay
from sonder_policies.optimizer import Adam


class DeviceReplay(Replay):
    """The host still decides which slots are written and drawn."""

    def __init__(self, seeds: int, capacity: int, device: torch.device) -> None:
        super().__init__(seeds, capacity)
        self.device = device

    def _zeros(self, count: int, rows: Array) -> Tensor:
        return self._put(rows[:0]).new_zeros(count, *rows.shape[1:])

    def _put(self, array: Array) -> Tensor:
        return torch.from_numpy(np.require(array, None, ["C", "W"])).to(self.device)

    def take(self, slots: Any) -> Batch:
        return {name: tensor[slots] for name, tensor in self.fields.items()}

    def _copy(self, rows: Tensor) -> Array:
        return rows.to("cpu", copy=True).numpy()


class DeviceAdam(Adam):
    """torch's fused Adam. The rate and the count of steps are tensors, so a graph sees them change.

    Call `prepare` before each use.
    """

    def __init__(self, network: nn.Module, rate: float) -> None:
        super().__init__([{"params": list(network.parameters()), "lr": rate, "initial_lr": rate}])
        self._rate = self.weights[0].new_zeros(())

    def prepare(self) -> list[Tensor]:
        """Returns the tensors that a step changes."""
        self._rate.fill_(self.param_groups[0]["lr"])
        states = [self.state_of(weight) for weight in self.weights]
        for state in states:
            state["step"] = torch.as_tensor(state["step"]).to(self._rate)
        return [*self.weights, *(tensor for state in states for tensor in state.values())]

    @torch.no_grad()
    def apply_gradients(self, gradients: Sequence[Any]) -> None:
        states = [self.state[weight] for weight in self.weights]
        means, squares = (
            [self.state[weight]["moments"][index].view_as(weight) for weight in self.weights]
            for index in range(2)
        )
        adam(
            self.weights,
            [gradient.contiguous() for gradient in gradients],
            means,
            squares,
            [],
            [state["step"] for state in states],
            fused=True,
            capturable=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=self._rate,
            weight_decay=0.0,
            eps=1e-8,
            maximize=False,
        )
