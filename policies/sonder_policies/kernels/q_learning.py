"""A DQN's updates for a whole rollout in one call: replay, targets and fitting."""

from typing import Any

import numpy as np
from numba.extending import overload, register_jitable

from sonder_envs.arrays import Array
from sonder_policies import equations
from sonder_policies.equations import td_target
from sonder_policies.kernels.compiling import Share, allocating, exact, inner, over_seeds
from sonder_policies.kernels.fitting import fit_seed
from sonder_policies.kernels.forward import forward_seed, of_seed
from sonder_policies.kernels.rows import best_legal, copy

# Numba compiles the equation itself, for one row. It needs only these two ways to index.
_ROW: Any = {"_nrt": False, "fastmath": False, "forceinline": True}
register_jitable(**_ROW)(td_target)
overload(equations.value_of, _ROW)(lambda q, action: lambda q, action: q[action])
overload(equations.best_action, _ROW)(lambda q, legal: lambda q, legal: best_legal(q, legal))


@over_seeds(per_thread=2**7)
def learn(
    share: Share,
    slots: Array,
    at_once: int,
    replay: Any,
    frozen: Any,
    starts: Array,
    weights: Any,
    scale: float,
    moments: Any,
    step: int,
    rate: float,
    losses: Array,
) -> None:
    """Fits the minibatches in `slots` [seeds, minibatches, rows], with new targets for each
    `at_once` of them. `replay` has the transitions' FIELDS, and `frozen` the target network's
    weights. The other arguments are as for `fit`."""
    for seed in range(*share):
        online, target = of_seed(weights, seed), of_seed(frozen, seed)
        for top in range(0, slots.shape[1], at_once):
            part = slice(top, top + at_once)
            rows = _minibatches(slots[seed][part], replay, starts, online, target, scale)
            fit_seed(
                rows,
                starts,
                online,
                scale,
                (moments, seed, step + top, rate),
                losses[seed][part],
            )


@allocating
def _minibatches(
    slots: Array, replay: Any, starts: Array, online: Any, target: Any, scale: float
) -> tuple[Array, Array, Array]:
    shape, slots = slots.shape, slots.reshape(-1)
    observation, action, reward, discount, following, legal = replay
    following, legal = _take(following, slots), _take(legal, slots)
    q, goal = np.empty((2, *legal.shape), np.float32), np.empty(len(slots), np.float32)
    for weights, out in ((online, q[0]), (target, q[1])):
        forward_seed(following, starts, weights, scale, np.empty((2, 0, 0), np.float32), out)
    chosen = np.empty(len(slots), action.dtype)
    for row, slot in enumerate(slots):
        chosen[row] = action[slot]
        goal[row] = _target(reward[slot], discount[slot], q[0, row], q[1, row], legal[row])
    seen = _take(observation, slots).reshape(*shape, -1)
    return seen, chosen.reshape(shape), goal.reshape(shape)


@allocating
def _take(table: Array, slots: Array) -> Array:
    out = np.empty((len(slots), table.shape[1]), table.dtype)
    _copy_rows(out, table, slots)
    return out


@inner
def _copy_rows(out: Array, table: Array, slots: Array) -> None:
    # A loop this short has many rows on their way from memory at once. The next finds them cached.
    for row, slot in enumerate(slots):
        out[row, 0], out[row, -1] = table[slot, 0], table[slot, -1]
    for row, slot in enumerate(slots):
        copy(out[row], table[slot])


@exact
def _target(reward: Any, discount: Any, online: Any, target: Any, legal: Any) -> Any:
    return td_target(reward, discount, online, target, legal)
