"""Adam for a population."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from sonder_policies.dqn import Batch, Losses, stacked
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
        super().__init__(groups, {})
        self.weights = [weight for group in self.param_groups for weight in group["params"]]

    def slow_to(self, share: float) -> None:
        for group in self.param_groups:
            group["lr"] = group["initial_lr"] * share

    def step(self, closure: Any = None) -> Any:
        self.follow([weight.grad for weight in self.weights])

    def minimize(self, loss: Tensor) -> None:
        self.follow(torch.autograd.grad(loss, self.weights, allow_unused=True))

    def descend(self, losses_of: Callable[[Batch], Losses], batches: Iterable[Batch]) -> Losses:
        """Takes a step on each batch. Returns their losses, each shaped [batches, seeds]."""
        history = []
        for batch in batches:
            history.append(losses := losses_of(batch))
            self.minimize(losses["loss"].sum())
        return stacked(history)

    def state_of(self, weight: Tensor) -> dict[str, Any]:
        if not (state := self.state[weight]):
            state.update(step=0, moments=weight.new_zeros(2, len(weight), weight[0].numel()))
        return state

    def follow(self, gradients: Sequence[Tensor | None]) -> None:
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

    def run(self, kernel: Callable[..., None], network: Perceptron, *arguments: Any) -> Tensor:
        """Lets a kernel, `fit` or `learn`, take this optimizer's steps on `network`, which must be
        all that it trains. The first argument is shaped [seeds, minibatches, ...].

        Returns the losses, [minibatches, seeds].
        """
        states, (group,) = list(map(self.state_of, self.weights)), self.param_groups
        moments = tuple(state["moments"].numpy() for state in states)
        losses = np.empty(arguments[0].shape[:2], np.float32)
        kernel(*arguments, *network.arrays(), moments, int(states[0]["step"]), group["lr"], losses)
        for state in states:
            state["step"] += losses.shape[1]
        return torch.from_numpy(losses.T)


def make_optimizer(module: nn.Module, rate: float) -> Adam | None:
    """None for a module with nothing to train."""
    networks = [each for each in module.modules() if isinstance(each, Perceptron)]
    in_networks = {id(weight) for network in networks for weight in network.parameters()}
    trained = [weight for weight in module.parameters() if weight.requires_grad]
    by_speed = [
        (getattr(module, "learning_speed", 1), [w for w in trained if id(w) in in_networks]),
        (TABLE_RATE, [w for w in trained if id(w) not in in_networks]),
    ]
    groups = [
        {"params": weights, "lr": rate * speed, "initial_lr": rate * speed}
        for speed, weights in by_speed
        if weights
    ]
    return Adam(groups) if groups else None
