"""Operations on one row."""

import numpy as np

from sonder_envs.arrays import Array
from sonder_policies.kernels.compiling import inner


@inner
def copy(out: Array, values: Array) -> None:
    for entry in range(len(out)):
        out[entry] = values[entry]


@inner
def add(out: Array, values: Array) -> None:
    for unit in range(len(out)):
        out[unit] += values[unit]


@inner
def subtract(out: Array, values: Array) -> None:
    for unit in range(len(out)):
        out[unit] -= values[unit]


@inner
def relu(values: Array) -> None:
    for unit in range(len(values)):
        values[unit] = np.float32(0) if values[unit] <= 0 else values[unit]


@inner
def gate(values: Array, activations: Array) -> None:
    """The backward pass of ReLU."""
    for unit in range(len(values)):
        values[unit] = np.float32(0) if activations[unit] <= 0 else values[unit]


@inner
def dot(one: Array, another: Array) -> np.float32:
    total = np.float32(0)
    for unit in range(len(one)):
        total += one[unit] * another[unit]
    return total


@inner
def best_legal(q: Array, legal: Array) -> int:
    """The first of the best legal actions, or 0 if none is legal."""
    best, chosen = np.float32(-np.inf), -1
    for action in range(len(q)):
        better = legal[action] & ((q[action] > best) | (chosen < 0))
        best, chosen = (q[action], action) if better else (best, chosen)
    return max(chosen, 0)
