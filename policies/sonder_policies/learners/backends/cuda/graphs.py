"""A step of training as a CUDA graph, which launches its hundreds of small kernels at once."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor


def capture(step: Callable[[], Tensor], changed: Sequence[Tensor]) -> Callable[[], Tensor]:
    """Returns a function that does what `step` does, on the tensors that `step` uses now.

    `changed` are those that it writes to. They are left as they were.
    """
    saved = [tensor.detach().clone() for tensor in changed]
    # Libraries set themselves up on first use, which a graph cannot record.
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        step()
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=side):
        result = step()
    for tensor, before in zip(changed, saved, strict=True):
        tensor.detach().copy_(before)

    def replay() -> Tensor:
        graph.replay()
        return result.clone()

    return replay
