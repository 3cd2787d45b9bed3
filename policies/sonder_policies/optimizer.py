"""Adam for a population."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from sonder_policies.data.batches import Batch, Losses, stacked
from sonder_policies.kernels.adam import adam
from sonder_policies.layers import Perceptron

# Tables of logits have to travel much farther than a network's weights do.
TABLE_RATE = 30


class Adam(torch.optim.Optimizer):
    """torch's Adam, in a fraction of its time for small tensors."""

    # torch's own wrap these three for its compiler, and importing that takes over a second.
    add_param_group = inspect.unwrap(torch.optim.Optimizer.add_param_group)
    state_dict = inspect.unwrap(torch.optim.Optimizer.state_dict)
    load_state_dict = inspect.unwrap(torch.optim.Optimizer.load_state_dict)

    def __init__(self, groups: list[dict[str, Any]]) -> None:
        super().__init__(groups or [{"params": []}], {})
        self.weights = [weight for group in self.param_groups for weight in group["params"]]

    def slow_to(self, share: float) -> None:
        for group in self.param_groups:
            group["lr"] = group["initial_lr"] * share

    def step(self, closure: Any = None) -> Any:
        self.apply_gradients([weight.grad for weight in self.weights])

    def minimize(self, loss: Tensor) -> None:
        self.apply_gradients(torch.autograd.grad(loss, self.weights, allow_unused=True))

    def sgd_steps(self, losses_of: Callable[[Batch], Losses], batches: Iterable[Batch]) -> Losses:
        """Takes a step on each batch. Returns their losses, each shaped [batches, seeds]."""
        history = []
        for batch in batches:
            history.append(losses := losses_of(batch))
            self.minimize(losses["loss"].sum())
        return stacked(history)

    def state_of(self, weight: Tensor) -> dict[str, Any]:
        if not (state := self.state[weight]):
            rows = len(torch.atleast_1d(weight))
            state.update(step=0, moments=weight.new_zeros(2, rows, weight.numel() // rows))
        return state

    def apply_gradients(self, gradients: Sequence[Tensor | None]) -> None:
        rates = (group["lr"] for group in self.param_groups for _ in group["params"])
        for weight, gradient, rate in zip(self.weights, gradients, rates, strict=True):
            if gradient is None:
                continue
            state = self.state_of(weight)
            state["step"] += 1
            moments = state["moments"].numpy()
            adam(
                weight.numpy(force=True).reshape(moments.shape[1:]),
                gradient.contiguous().numpy().reshape(moments.shape[1:]),
                moments,
                int(state["step"]),
                rate,
            )

    def get_state(self) -> dict[int, dict[str, Any]]:
        """By each weight's place. The rates are left out, since the rounds done decide them."""
        return {
            place: {"step": int(each["step"]), "moments": each["moments"].numpy(force=True).copy()}
            for place, each in self.state_dict()["state"].items()
        }

    def set_state(self, state: Mapping[int, Mapping[str, Any]]) -> None:
        self.state.clear()
        for place, saved in state.items():
            live = self.state_of(self.weights[place])
            if saved["moments"].shape != live["moments"].shape or not 0 <= saved["step"] < 2**62:
                raise ValueError("an optimizer's moments do not fit its weights")
            live["moments"].copy_(torch.tensor(saved["moments"]))
            live["step"] = int(saved["step"])


def make_optimizer(module: nn.Module, rate: float) -> Adam:
    """A module's `learning_speed` multiplies the rate of the networks in it. A bare parameter of
    a module that `has_tables` is a table."""
    speeds = {id(weight): (weight, speed) for weight, speed in _speeds(module, 1)}
    perceptrons = [each for each in module.modules() if isinstance(each, Perceptron)]
    # A checkpoint knows weights by their place, and has the perceptrons' first.
    first = {id(weight) for each in perceptrons for weight in each.parameters()}
    groups: list[dict[str, Any]] = []
    for key in sorted(speeds, key=lambda key: key not in first):
        weight, speed = speeds[key]
        if not groups or groups[-1]["lr"] != rate * speed:
            groups.append({"params": [], "lr": rate * speed, "initial_lr": rate * speed})
        groups[-1]["params"].append(weight)
    return Adam(groups)


def _speeds(module: nn.Module, speed: float, bare: bool = False) -> Iterator[tuple[Tensor, float]]:
    speed, bare = getattr(module, "learning_speed", speed), getattr(module, "has_tables", bare)
    for weight in module.parameters(recurse=False):
        if weight.requires_grad:
            yield weight, TABLE_RATE if bare else speed
    for child in module.children():
        listed = isinstance(child, nn.ParameterList | nn.ParameterDict)
        yield from _speeds(child, speed, bare and listed)
