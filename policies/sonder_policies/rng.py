"""Random streams. Each depends on one seed, a purpose and a counter, so none has state to save."""

import math
import zlib
from collections.abc import Sequence

import numpy as np

from sonder_envs.arrays import Array


def stream(seed: int, purpose: str, counter: int = 0) -> np.random.Generator:
    spawn_key = (zlib.crc32(purpose.encode()), counter)
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=spawn_key))


def uniform(seeds: Sequence[int], purpose: str, counter: int, *shape: int) -> Array:
    """Draws in [0, 1), shaped [seeds, *shape]."""
    draws = np.empty((len(seeds), math.prod(shape)))
    for seed, row in zip(seeds, draws, strict=True):
        stream(seed, purpose, counter).random(out=row)
    return draws.reshape(len(seeds), *shape)


def episode_keys(seed: int, purpose: str, count: int) -> Array:
    """Keys that start episodes. A longer list begins with the shorter one."""
    return stream(seed, purpose).integers(2**31, size=count)
