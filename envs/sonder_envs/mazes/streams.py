"""Random streams for kernels (SplitMix64).

A stream is one integer, derived from what it is for. So no generator's state is ever saved, and
a result cannot depend on which process ran it, or on what ran before it.
"""

import numpy as np

from sonder_envs.jit import jit

OBSTACLES, INITIAL_TABLE, TRAINING, TEST = range(4)

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)
_LOW_HALF = np.uint64(0xFFFFFFFF)


@jit()
def _scramble(bits: np.uint64) -> np.uint64:
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@jit()
def stream_for(seed: int, purpose: int, agent: int, start: int, trial: int) -> np.uint64:
    stream = np.uint64(0)
    for part in (seed, purpose, agent, start, trial):
        stream = _scramble(stream + _GOLDEN + np.uint64(part))
    return stream


@jit()
def draw_two(stream: np.uint64) -> tuple[np.uint64, float, float]:
    """The stream's next position, and two independent uniform numbers in [0, 1)."""
    stream += _GOLDEN
    bits = _scramble(stream)
    return stream, np.int64(bits >> _HALF) * 2.0**-32, np.int64(bits & _LOW_HALF) * 2.0**-32
