"""Choosing an action in each world."""

from typing import Any

from sonder_envs.arrays import Array
from sonder_policies.kernels.compiling import Share, exact, over_seeds
from sonder_policies.kernels.rows import best_legal


@over_seeds(per_thread=2**13)
def write_choices(
    share: Share,
    out: Array,
    q: Array,
    legal: Array,
    draws: Array,
    epsilon: float,
    positions: Array,
    worlds: Array,
    steps: Array,
    visits: Array,
    penalty: float,
) -> None:
    """`out` is shaped [seeds, worlds], and `q` has a row for each of its entries.

    The last five are the memory of visits, which is not read without a `penalty`.
    """
    for seed in range(*share):
        memory = positions, worlds, steps, visits
        choose_seed(out, seed, q, legal, draws, epsilon, memory, penalty)


@exact
def choose_seed(
    out: Array,
    seed: int,
    q: Array,
    legal: Array,
    draws: Array,
    epsilon: float,
    memory: Any,
    penalty: float,
) -> None:
    for index in range(out.shape[1]):
        row = seed * out.shape[1] + index
        if penalty:
            _remember(q[row], row, memory, penalty)
        if draws[row] < epsilon:
            out[seed, index] = _any_legal(legal[row], draws[row] / epsilon)
        else:
            out[seed, index] = best_legal(q[row], legal[row])


@exact
def _remember(q: Array, row: int, memory: Any, penalty: float) -> None:
    """Counts the row's visit, and lowers each move's Q by its cell's visits."""
    positions, worlds, steps, visits = memory
    x, y, counts = positions[row, 0], positions[row, 1], visits[worlds[row]]
    counts[y, x] += 1
    for action in range(len(steps)):
        to_x, to_y = x + steps[action, 0], y + steps[action, 1]
        if 0 <= to_x < counts.shape[1] and 0 <= to_y < counts.shape[0]:
            q[action] -= penalty * counts[to_y, to_x]


@exact
def _any_legal(legal: Array, draw: float) -> int:
    """One of the legal actions, evenly, for a draw in [0, 1); 0 if there is none."""
    count = 0
    for is_legal in legal:
        count += is_legal
    skip = int(draw * count)
    for action in range(len(legal)):
        skip -= legal[action]
        if skip < 0:
            return action
    return 0
