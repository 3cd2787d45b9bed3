"""The replay and Adam's state on a device. Their checkpoints are the same as the CPU's."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.adam import adam
from torch.utils._pytree import tree_map_only

from sonder_envs.arrays import Array, on_host
from sonder_policies.data.batches import Batch
from sonder_policies.data.replay import Replay
from sonder_policies.layers import Perceptron
from sonder_policies.optimizer import Adam, make_optimizer

FEATURES_AT_ONCE = 2**28


def move_to(module: nn.Module, device: torch.device) -> None:
    """Its perceptrons then run in plain torch."""
    for each in module.to(device).modules():
        if isinstance(each, Perceptron):
            each.dense = True


def computed_on(device: torch.device | None, function: Callable[..., Any], *arguments: Any) -> Any:
    """`function(*arguments)`. With a device, it gets copies there of the modules and tensors, makes
    its own tensors there too, and its result comes back to the host."""
    if device is None:
        return function(*arguments)
    there = tree_map_only(nn.Module, copy.deepcopy, arguments)
    tree_map_only(nn.Module, partial(move_to, device=device), there)
    there = tree_map_only(Tensor, lambda tensor: tensor.to(device), there)
    with device:
        return tree_map_only(Tensor, Tensor.cpu, function(*there))


class DeviceReplay(Replay):
    """The host still decides which slots are written and drawn."""

    def __init__(self, seeds: int, capacity: int, device: torch.device) -> None:
        super().__init__(seeds, capacity)
        self.device = device

    def _zeros(self, count: int, rows: Array) -> Tensor:
        return self._put(rows[:0]).new_zeros(count, *rows.shape[1:])

    def _put(self, array: Any) -> Tensor:
        if isinstance(array, Tensor):
            return array
        return torch.from_numpy(np.require(array, None, ["C", "W"])).to(self.device)

    def take(self, slots: Any) -> Batch:
        return {name: tensor[slots] for name, tensor in self.fields.items()}

    def _copy(self, rows: Tensor) -> Array:
        return on_host(rows)


class DeviceAdam(Adam):
    """torch's fused Adam. The rates and the counts of steps are tensors, so a graph sees them
    change. Call `prepare` before each use."""

    def __init__(self, module: nn.Module, rate: float) -> None:
        super().__init__(make_optimizer(module, rate).param_groups)
        self.perceptrons = [each for each in module.modules() if isinstance(each, Perceptron)]
        self._rates = [self.weights[0].new_zeros(()) for _ in self.param_groups]
        groups = zip(self.param_groups, self._rates, strict=True)
        self.rate_of = {weight: rate for group, rate in groups for weight in group["params"]}

    def prepare(self) -> list[Tensor]:
        """Returns the tensors that a step changes."""
        for group, rate in zip(self.param_groups, self._rates, strict=True):
            rate.fill_(group["lr"])
        states = [self.state_of(weight) for weight in self.weights]
        for state in states:
            state["step"] = torch.as_tensor(state["step"]).to(self._rates[0])
        return [*self.weights, *(tensor for state in states for tensor in state.values())]

    @contextmanager
    def passes(self) -> Iterator[None]:
        """Within it, the module's perceptrons run by `forward`, on the device's observations."""
        for each in self.perceptrons:
            vars(each)["forward"] = partial(self.forward, each)
        try:
            yield
        finally:
            for each in self.perceptrons:
                del each.forward

    def forward(self, network: Perceptron, observation: Tensor) -> Tensor:
        """In blocks, since a whole rollout's one-hot features may take tens of gigabytes."""
        rows = max(1, FEATURES_AT_ONCE // (len(observation) * network.encode.features))
        blocks = observation.split(rows, 1)
        return torch.cat([Perceptron.forward(network, block) for block in blocks], 1)

    @torch.no_grad()
    def apply_gradients(self, gradients: Sequence[Any]) -> None:
        given = {w: g for w, g in zip(self.weights, gradients, strict=True) if g is not None}
        for group, rate in zip(self.param_groups, self._rates, strict=True):
            if not (weights := [weight for weight in group["params"] if weight in given]):
                continue
            means, squares = (
                [self.state[weight]["moments"][index].view_as(weight) for weight in weights]
                for index in range(2)
            )
            adam(
                weights,
                [given[weight].contiguous() for weight in weights],
                means,
                squares,
                [],
                [self.state[weight]["step"] for weight in weights],
                fused=True,
                capturable=True,
                amsgrad=False,
                beta1=0.9,
                beta2=0.999,
                lr=rate,
                weight_decay=0.0,
                eps=1e-8,
                maximize=False,
            )
