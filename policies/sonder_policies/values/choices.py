"""The chance of each move from its action values, as kernels.

    Q(a) = the pull of the prizes that it seeks + its costs + its levels
    p(a) = (1 - slip) * softmax(Q) + slip / actions

Every table has the moves as its last axis, so that the loops over them are vectorized.
"""

from typing import Any

import numpy as np

from sonder_envs.arrays import Array
from sonder_envs.jit import jit

kernel: Any = jit(fastmath=True, error_model="numpy", nogil=True)
# (1 + x / 32) ** 32 stands for exp(x) at a tenth of its cost, down to x = -16.
SQUARINGS, SLOPE, LOWEST = 5, np.float32(1 / 32), np.float32(-0.5)


@kernel
def log_chances(
    rewards: Array,
    slip: Array,
    breadth: Array,
    weights: Array,
    variants: Array,
    is_prize: Array,
    gains: Array,
    losses: Array,
    legal: Array,
    chosen: Array,
) -> Array:
    """For each draw of the first three, the sum over the moves with `weights`.

    `gains` and `losses` are [views, variants, actions, events, moves]. A draw's row of `variants`
    picks the view, and then its variant of each.
    """
    actions, moves = legal.shape
    totals, q = np.zeros(len(rewards)), np.empty((actions, moves), np.float32)
    even = np.zeros(moves)
    for move in range(moves):
        for each in range(actions):
            even[move] += legal[each, move]
        even[move] = 1 / even[move]
    for draw in range(len(rewards)):
        view = variants[draw, 0]
        gain, loss = gains[view, variants[draw, 1]], losses[view, variants[draw, 2]]
        for each in range(actions):
            _value(rewards[draw], breadth[draw], is_prize, gain[each], loss[each], q[each])
        soft, meant = _softmax(q, legal, chosen), np.float32(1) - slip[draw]
        for move in range(moves):
            totals[draw] += weights[move] * np.log(meant * soft[move] + slip[draw] * even[move])
    return totals


@kernel
def _value(
    rewards: Array, breadth: float, is_prize: Array, gain: Array, loss: Array, q: Array
) -> None:
    """Writes one action's Q. The strongest pull counts whole, and the rest by `breadth`."""
    q[:], best = 0, np.zeros(len(q), np.float32)
    for event, reward in enumerate(rewards):
        amount = gain[event] if reward > 0 else loss[event]
        if reward > 0 and is_prize[event]:
            for move in range(len(q)):
                best[move] = max(best[move], reward * amount[move])
                q[move] += breadth * reward * amount[move]
        else:
            for move in range(len(q)):
                q[move] += reward * amount[move]
    for move in range(len(q)):
        q[move] += (np.float32(1) - breadth) * best[move]


@kernel
def _softmax(q: Array, legal: Array, chosen: Array) -> Array:
    """Each chosen action's chance."""
    actions, moves = q.shape
    top = np.full(moves, -1e30, np.float32)
    total, own = np.zeros(moves, np.float32), np.zeros(moves, np.float32)
    for each in range(actions):
        for move in range(moves):
            q[each, move] = q[each, move] if legal[each, move] else np.float32(-1e20)
            top[move] = max(top[move], q[each, move])
    for each in range(actions):
        for move in range(moves):
            odds = np.float32(1) + max((q[each, move] - top[move]) * SLOPE, LOWEST)
            for _ in range(SQUARINGS):
                odds *= odds
            total[move] += odds
            own[move] += odds * chosen[each, move]
    return own / total
