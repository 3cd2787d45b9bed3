"""Small arguments on which to check each kernel. They take the compiled kernel's types later.

The sizes leave a remainder after every block, tile and vector.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.random import RandomState

from sonder_envs.arrays import Array
from sonder_envs.rollout import Steps

SEEDS, ROWS, UNITS, ACTIONS = 2, 67, 160, 5
# A narrow view and a wide one, which the first layer takes in another way.
VIEWS, SYMBOLS = (13, 67), 3
_SCALE, _STEP, _RATE = 2.5, 700, 0.01

Samples = Iterator[tuple[Any, ...]]


def _numbers(random: RandomState, *shape: int) -> Array:
    return random.uniform(-1, 1, shape)


def _weights(random: RandomState, entries: int) -> tuple[Array, ...]:
    shapes = (entries * SYMBOLS, UNITS), (UNITS, UNITS), (1, UNITS), (ACTIONS, UNITS), (1, ACTIONS)
    return tuple(_numbers(random, SEEDS, *shape) / 6 for shape in shapes)


def _network(random: RandomState, entries: int) -> tuple[Array, tuple[Array, ...]]:
    return SYMBOLS * np.arange(entries), _weights(random, entries)


def _observations(random: RandomState, *shape: int) -> Array:
    return random.randint(SYMBOLS, size=shape)


def _flags(random: RandomState, *shape: int) -> Array:
    return random.rand(*shape) < 0.6


def _moments(random: RandomState, values: int) -> Array:
    """Far from zero, where a step of Adam would magnify rounding."""
    return random.uniform(0.01, 0.02, (2, SEEDS, values))


def _training(random: RandomState, minibatches: int, entries: int) -> tuple[Any, ...]:
    """The arguments with which `fit` and `learn` end."""
    starts, weights = _network(random, entries)
    moments = tuple(_moments(random, weight[0].size) for weight in weights)
    return starts, weights, _SCALE, moments, _STEP, _RATE, np.zeros((SEEDS, minibatches))


def _forward(random: RandomState, entries: int) -> Samples:
    rows = 2 * ROWS
    given = _observations(random, SEEDS, rows, entries), *_network(random, entries), _SCALE
    for kept in (rows, 0):
        yield *given, np.zeros((SEEDS, 2, kept, UNITS)), np.zeros((SEEDS, rows, ACTIONS))


def _backward(random: RandomState, entries: int) -> Samples:
    rows = 2 * ROWS
    given = _observations(random, SEEDS, rows, entries), *_network(random, entries)
    hidden = _numbers(random, SEEDS, 2, rows, UNITS).clip(0)
    gradient = _numbers(random, SEEDS, rows, ACTIONS) * _flags(random, SEEDS, rows, ACTIONS)
    yield *given, hidden, gradient, _weights(random, entries)


def _adam(random: RandomState) -> Samples:
    yield *_numbers(random, 2, SEEDS, 211), _moments(random, 211), _STEP, _RATE


def _fit(random: RandomState, entries: int) -> Samples:
    shape = SEEDS, 2, ROWS
    rows = _observations(random, *shape, entries), random.randint(ACTIONS, size=shape)
    yield *rows, _numbers(random, *shape), *_training(random, 2, entries)


def _learn(random: RandomState, entries: int) -> Samples:
    replay = (
        _observations(random, ROWS, entries),
        random.randint(ACTIONS, size=ROWS),
        _numbers(random, ROWS),
        0.9 * _flags(random, ROWS),
        _observations(random, ROWS, entries),
        _flags(random, ROWS, ACTIONS),
    )
    slots = random.randint(ROWS, size=(SEEDS, 3, 19))
    yield slots, 2, replay, _weights(random, entries), *_training(random, 3, entries)


def _choices(random: RandomState) -> Samples:
    rows, steps = SEEDS * ROWS, np.array([(1, 0), (0, 1), (-1, 0), (0, -1), (0, 0)])
    given = _numbers(random, rows, ACTIONS), _flags(random, rows, ACTIONS), random.rand(rows), 0.4
    places = random.randint((4, 3), size=(rows, 2)), random.permutation(rows), steps
    for penalty in (0.25, 0):
        yield (
            np.zeros((SEEDS, ROWS)),
            *given,
            *places,
            random.randint(4, size=(rows, 3, 4)),
            penalty,
        )


def _transitions(random: RandomState) -> Samples:
    rounds, worlds = 7, 3
    shape, ended = (rounds, SEEDS * worlds), ~_flags(random, rounds, SEEDS * worlds)
    unread: Any = [None] * len(Steps._fields)
    steps = Steps(*unread)._replace(
        observation=random.randint(100, size=(*shape, 211)),
        action=random.randint(ACTIONS, size=shape),
        next_observation=random.randint(100, size=(*shape, 211)),
        next_legal=_flags(random, *shape, ACTIONS),
        terminated=ended & _flags(random, *shape),
        ended=ended,
    )
    widths = (211,), (), (), (), (211,), (ACTIONS,)
    out = tuple(np.zeros((SEEDS, rounds * worlds, *width)) for width in widths)
    yield out, steps, _numbers(random, *shape), 0.9, 3


def _on_each_view(make: Callable[[RandomState, int], Samples]) -> Callable[[RandomState], Samples]:
    return lambda random: (sample for entries in VIEWS for sample in make(random, entries))


_SAMPLES: dict[str, Callable[[RandomState], Samples]] = {
    "forward": _on_each_view(_forward),
    "backward": _on_each_view(_backward),
    "adam": _adam,
    "fit": _on_each_view(_fit),
    "learn": _on_each_view(_learn),
    "write_choices": _choices,
    "write_transitions": _transitions,
}


def samples(kernel: str) -> Samples:
    # NumPy never changes this stream. In it no unit is so near 0 that rounding decides its ReLU.
    return _SAMPLES[kernel](RandomState(1))
