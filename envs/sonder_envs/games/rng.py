"""Counter-based chance: a draw depends on a key and a number, never on earlier draws.

So a script is a pure function of the state, and it moves alike whoever asks and however often.
"""

import numpy as np

from sonder_envs.games.state import kernel


@kernel
def derive(key: np.uint64, number: int) -> np.uint64:
    """The `number`th output of the SplitMix64 generator that starts at `key`."""
    bits = np.uint64(key) + np.uint64(number + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@kernel
def uniform(key: np.uint64, number: int) -> float:
    return float(np.int64(derive(key, number) >> np.uint64(11))) * 2.0**-53
