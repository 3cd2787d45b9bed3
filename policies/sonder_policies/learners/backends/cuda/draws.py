"""Random draws made on a device. Like the host's, each has a seed, a purpose and a counter."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from sonder_envs.arrays import Array
from sonder_envs.games.batch import Share
from sonder_envs.games.rng import derive, uniform
from sonder_policies.learners.backends.cuda.comparing import require_close
from sonder_policies.learners.backends.cuda.threads import launch, threaded, upload
from sonder_policies.rng import stream


class DeviceDraws:
    """The numbers are the games' generator's, and so differ from the host's."""

    def __init__(self, seeds: Sequence[int], purpose: str, device: torch.device) -> None:
        keys = [stream(seed, f"{purpose} on a device").integers(2**63) for seed in seeds]
        self._keys = upload(np.array(keys), device)

    def __call__(self, counter: int, *shape: int) -> Tensor:
        """In [0, 1), shaped [seeds, *shape]."""
        out = self._keys.new_empty((len(self._keys), math.prod(shape)), dtype=torch.float64)
        launch(_draw, out.numel(), out.device, self._keys, counter, out)
        return out.view(-1, *shape)


def check_draws(device: torch.device) -> dict[str, float]:
    draws, wanted = DeviceDraws([0, 1], "checking", device), np.empty((2, 50))
    _draw(draws._keys.numpy(force=True), 3, wanted, (0, wanted.size))
    return require_close({"draws": draws(3, 50)}, {"draws": wanted}, 0)


@threaded
def _draw(keys: Array, counter: int, out: Array, share: Share) -> None:
    for index in range(share[0], share[1]):
        seed, number = divmod(index, out.shape[1])
        out[seed, number] = uniform(derive(np.uint64(keys[seed]), counter), number)
