"""A step of Adam, with torch's defaults."""

import numpy as np

from sonder_envs.arrays import Array
from sonder_policies.kernels.compiling import Share, inner, over_seeds


@over_seeds(per_thread=2**18)
def adam(
    share: Share, weight: Array, gradient: Array, moments: Array, step: int, rate: float
) -> None:
    """`weight` and `gradient` are shaped [seeds, values], and `moments` [2, seeds, values]."""
    for seed in range(*share):
        adam_seed(weight[seed], gradient[seed], moments[0, seed], moments[1, seed], step, rate)


@inner
def adam_seed(
    weight: Array, gradient: Array, mean: Array, square: Array, step: int, rate: float
) -> None:
    size, spread = np.float32(rate / (1 - 0.9**step)), np.float32((1 - 0.999**step) ** -0.5)
    for index in range(len(weight)):
        slope = gradient[index]
        average = mean[index] + np.float32(0.1) * (slope - mean[index])
        power = square[index] + np.float32(0.001) * (slope * slope - square[index])
        # The moments of an idle weight would decay into subnormal numbers, which are slow.
        mean[index] = np.float32(0) if abs(average) < np.float32(1e-30) else average
        square[index] = np.float32(0) if power < np.float32(1e-30) else power
        weight[index] -= size * average / (np.sqrt(power) * spread + np.float32(1e-8))
