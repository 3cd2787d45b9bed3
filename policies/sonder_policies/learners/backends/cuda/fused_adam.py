"""Any loss of torch's, descended by the kernels."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from sonder_policies.layers import Perceptron
from sonder_policies.learners.backends.cuda.network import FusedNetwork, is_covered
from sonder_policies.learners.backends.cuda.storage import DeviceAdam


class FusedAdam(DeviceAdam):
    """Autograd takes a loss back to the perceptrons' outputs, and the kernels go on from there.

    A loss may have one pass of each. The weights that they do not cover are left to torch.
    """

    def __init__(self, module: nn.Module, rate: float) -> None:
        super().__init__(module, rate)
        self._fused = {each: FusedNetwork(each) for each in self.perceptrons if is_covered(each)}
        covered = {weight for each in self._fused for weight in each.weights()}
        self._rest = [weight for weight in self.weights if weight not in covered]
        self._descents: dict[Tensor, Callable[[Tensor, DeviceAdam], None]] = {}

    @contextmanager
    def passes(self) -> Iterator[None]:
        for fused in self._fused.values():
            fused.refresh()
        with super().passes():
            yield

    def forward(self, network: Perceptron, observation: Tensor) -> Tensor:
        if network not in self._fused:
            return super().forward(network, observation)
        if not torch.is_grad_enabled():
            return self._fused[network].values(observation)
        out, descend = self._fused[network].traced(observation)
        self._descents[out] = descend
        return out.requires_grad_()

    def minimize(self, loss: Tensor) -> None:
        descents, self._descents = self._descents, {}
        wanted = [*descents, *self._rest]
        gradients = dict(
            zip(wanted, torch.autograd.grad(loss, wanted, allow_unused=True), strict=True)
        )
        for out, descend in descents.items():
            descend(gradients[out], self)
        self.apply_gradients([gradients.get(weight) for weight in self.weights])
