"""Small arguments on which to check each kernel. They take the compiled kernel's types later.

The sizes leave a remainder after every block, tile and vector.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.random import RandomState

from sonder_envs.arrays import Array
from sonder_envs.rollout import Steps

SEEDS, ROWS, UNITS, ACTIONS = 2, 67, 160, 5
_SCALE, _STEP, _RATE = 2.5, 700, 0.01


class _View(NamedTuple):
    entries: int
    symbols: int
    """1 stands for numbers."""


# The first layer takes each of these in its own way.
_NARROW, _WIDE, _NUMBERS = _View(13, 3), _View(67, 3), _View(19, 1)

Samples = Iterator[tuple[Any, ...]]


def _numbers(random: RandomState, *shape: int) -> Array:
    return random.uniform(-1, 1, shape)


def _weights(random: RandomState, view: _View) -> tuple[Array, ...]:
    features = view.entries * view.symbols
    shapes = (features, UNITS), (UNITS, UNITS), (1, UNITS), (ACTIONS, UNITS), (1, ACTIONS)
    return tuple(_numbers(random, SEEDS, *shape) / 6 for shape in shapes)


def _network(random: RandomState, view: _View) -> tuple[Any, tuple[Array, ...]]:
    starts = None if view == _NUMBERS else view.symbols * np.arange(view.entries)
    return starts, _weights(random, view)


def _observations(random: RandomState, view: _View, *shape: int) -> Array:
    size = *shape, view.entries
    return _numbers(random, *size) if view == _NUMBERS else random.randint(view.symbols, size=size)


def _flags(random: RandomState, *shape: int) -> Array:
    return random.rand(*shape) < 0.6


def _moments(random: RandomState, values: int) -> Array:
    """Far from zero, where a step of Adam would magnify rounding."""
    return random.uniform(0.01, 0.02, (2, SEEDS, values))


def _training(random: RandomState, minibatches: int, view: _View) -> tuple[Any, ...]:
    """The arguments with which `fit` and `learn` end."""
    starts, weights = _network(random, view)
    moments = tuple(_moments(random, weight[0].size) for weight in weights)
    return starts, weights, _SCALE, moments, _STEP, _RATE, np.zeros((SEEDS, minibatches))


def _forward(random: RandomState, view: _View) -> Samples:
    rows = 2 * ROWS
    given = _observations(random, view, SEEDS, rows), *_network(random, view), _SCALE
    for kept in (rows, 0):
        yield *given, np.zeros((SEEDS, 2, kept, UNITS)), np.zeros((SEEDS, rows, ACTIONS))


def _backward(random: RandomState, view: _View) -> Samples:
    rows = 2 * ROWS
    given = _observations(random, view, SEEDS, rows), *_network(random, view)
    hidden = _numbers(random, SEEDS, 2, rows, UNITS).clip(0)
    gradient = _numbers(random, SEEDS, rows, ACTIONS) * _flags(random, SEEDS, rows, ACTIONS)
    yield *given, hidden, gradient, _weights(random, view)


def _adam(random: RandomState) -> Samples:
    yield *_numbers(random, 2, SEEDS, 211), _moments(random, 211), _STEP, _RATE


def _fit(random: RandomState, view: _View) -> Samples:
    shape = SEEDS, 2, ROWS
    rows = _observations(random, view, *shape), random.randint(ACTIONS, size=shape)
    yield *rows, _numbers(random, *shape), *_training(random, 2, view)


def _learn(random: RandomState, view: _View) -> Samples:
    replay = (
        _observations(random, view, ROWS),
        random.randint(ACTIONS, size=ROWS),
        _numbers(random, ROWS),
        0.9 * _flags(random, ROWS),
        _observations(random, view, ROWS),
        _flags(random, ROWS, ACTIONS),
    )
    slots = random.randint(ROWS, size=(SEEDS, 3, 19))
    yield slots, 2, replay, _weights(random, view), *_training(random, 3, view)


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


_ON_VIEWS = {"forward": _forward, "backward": _backward, "fit": _fit, "learn": _learn}
_OTHERS = {"adam": _adam, "write_choices": _choices, "write_transitions": _transitions}


def samples(kernel: str, numbers: bool = False) -> Samples:
    """`numbers` says that the network's inputs are not one-hot."""
    # NumPy never changes this stream. In it no unit is so near 0 that rounding decides its ReLU.
    random = RandomState(10)
    if kernel in _OTHERS:
        return _OTHERS[kernel](random)
    views = [_NUMBERS] if numbers else [_NARROW, _WIDE]
    return (sample for view in views for sample in _ON_VIEWS[kernel](random, view))
