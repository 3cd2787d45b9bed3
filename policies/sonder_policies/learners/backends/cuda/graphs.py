"""Steps of training as CUDA graphs, which launch their hundreds of small kernels at once."""

import gc
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor

Result = TypeVar("Result")


def records_graphs(device: torch.device) -> bool:
    return device.type == "cuda"


class Graphs:
    """Records each step when it is first run, and replays it after that."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self._recorded: dict[Hashable, tuple[Any, Any, Sequence[Tensor]]] = {}
        self._addresses: list[int] = []

    def rely_on(self, tensors: Iterable[Tensor]) -> None:
        """Forgets the graphs if these have moved, as they do when a checkpoint is loaded."""
        if (addresses := [tensor.data_ptr() for tensor in tensors]) != self._addresses:
            self._recorded, self._addresses = {}, addresses

    def run(
        self,
        step: Callable[..., Result],
        *inputs: Tensor,
        changed: Sequence[Tensor] = (),
        key: Hashable = None,
    ) -> Result:
        """`step(*inputs)`. The result holds only until the same graph runs again.

        `changed` are the lasting tensors that the step writes to. `key` must tell apart the steps,
        and any numbers of the host's that a step reads.
        """
        if not records_graphs(self.device):
            return step(*(each.to(self.device).contiguous() for each in inputs))
        key = key, *(each.shape for each in inputs)
        if key not in self._recorded:
            fixed = [
                each.to(self.device, copy=True, memory_format=torch.contiguous_format)
                for each in inputs
            ]
            self._recorded[key] = *_record(lambda: step(*fixed), changed), fixed
        graph, result, places = self._recorded[key]
        for place, each in zip(places, inputs, strict=True):
            place.copy_(each)
        graph.replay()
        return result


def _record(step: Callable[[], Result], changed: Sequence[Tensor]) -> tuple[Any, Result]:
    saved = [tensor.detach().clone() for tensor in changed]
    # Libraries set themselves up on first use, which a graph cannot record.
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        step()
    torch.cuda.current_stream().wait_stream(side)
    # An old graph that was freed while this one is recorded would spoil the recording.
    gc.collect()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=side):
        result = step()
    for tensor, before in zip(changed, saved, strict=True):
        tensor.detach().copy_(before)
    return graph, result
