"""The `pooled` rule: estimate a model from observed transitions, and solve it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from sonder_envs.jit import jit
from sonder_policies.tabular.experience import Experience

TOLERANCE = 1e-8
NEVER = -1e300


class Sparse(NamedTuple):
    """Row r holds `weights[bounds[r] : bounds[r + 1]]`, in the same slice of `columns`."""

    bounds: np.ndarray
    columns: np.ndarray
    weights: np.ndarray


class Model(NamedTuple):
    tried: np.ndarray  # (states, actions)
    masked: np.ndarray  # (states, actions): untried, and never allowed
    reward: np.ndarray  # (states, actions): the mean reward
    successors: Sparse  # from each state and action to the states where the trial goes on
    predecessors: Sparse  # from each state to the states that lead to it
    ends: np.ndarray  # (states,): whether a trial was seen to end from here


def estimate(experiences: Sequence[Experience]) -> Model:
    """The maximum-likelihood model of everything that these agents observed."""
    actions = experiences[0].shape[-1]
    pairs = int(np.prod(experiences[0].shape))
    state, action, reward, next_state, terminated, count = (
        np.concatenate(column) for column in zip(*(each[2:8] for each in experiences), strict=True)
    )
    pair = state.astype(np.int64) * actions + action
    total = np.bincount(pair, count, minlength=pairs)
    chance = np.divide(count, total[pair], out=np.zeros(len(count)), where=count > 0)
    onward = ~terminated & (chance > 0)
    successors = csr_array(
        (chance[onward], (pair[onward], next_state[onward])), shape=(pairs, pairs // actions)
    )
    by_state = (successors.data, successors.indices, successors.indptr[::actions])
    predecessors = csr_array(by_state, shape=(pairs // actions,) * 2).T.tocsr()
    predecessors.sum_duplicates()
    ends = np.zeros(pairs // actions, bool)
    ends[state[terminated & (chance > 0)]] = True
    masked = np.zeros(pairs, bool)
    for each in experiences:
        if each.masked is not None:
            masked |= (each.masked.ravel() == 1) & (total == 0)
    return Model(
        (total > 0).reshape(-1, actions),
        masked.reshape(-1, actions),
        np.bincount(pair, chance * reward, minlength=pairs).astype(float).reshape(-1, actions),
        _arrays(successors),
        _arrays(predecessors),
        ends,
    )


def plan(experiences: Sequence[Experience], discount: float, action_gap: float) -> np.ndarray:
    """The Q-table of the model that these agents' experience gives. Untried actions keep 0."""
    return solve(estimate(experiences), experiences[0].shape, discount, action_gap)


def solve(model: Model, shape: tuple[int, ...], discount: float, action_gap: float) -> np.ndarray:
    table = np.zeros(model.tried.shape)
    table[model.masked] = NEVER
    # Sweeping outward from the endings carries each improvement along a whole route at once.
    routed = leading_to(model, model.ends, 0.0)
    elsewhere = model.tried.sum(axis=1) > 0
    elsewhere[routed] = False
    order = np.concatenate([routed, np.flatnonzero(elsewhere)])
    # One seed at a time: its model then stays in the processor's cache.
    seed = order // shape[-2]
    value, stale = np.zeros(len(table)), np.ones(len(table), bool)
    for own in np.split(order[np.argsort(seed, kind="stable")], np.bincount(seed).cumsum()):
        _iterate(model, table, value, stale, own, discount)
    return np.where(model.tried, widen_gaps(table, action_gap), 0).reshape(shape)


def widen_gaps(table: np.ndarray, factor: float) -> np.ndarray:
    """Multiplies each action's shortfall from the best. Values and greedy actions stay the same.

    In an exact table the second-best action is so close that one unlucky update puts it first, and
    an agent that goes on learning then walks back and forth.
    """
    best = table.max(axis=-1, keepdims=True)
    return best - factor * (best - table)


def _arrays(matrix: csr_array) -> Sparse:
    return Sparse(matrix.indptr.astype(np.uint32), matrix.indices.astype(np.uint32), matrix.data)


@jit()
def leading_to(model: Model, targets: np.ndarray, chance: float) -> np.ndarray:
    """The states with a way to one of `targets` by steps of at least this chance, nearest first."""
    bounds, origins, chances = model.predecessors
    found = targets.copy()
    order = np.empty(len(found), np.int64)
    taken = added = 0
    for state in range(len(found)):
        if found[state]:
            order[added] = state
            added += 1
    while taken < added:
        for entry in range(bounds[order[taken]], bounds[order[taken] + 1]):
            origin = origins[entry]
            if not found[origin] and chances[entry] >= chance:
                found[origin] = True
                order[added] = origin
                added += 1
        taken += 1
    return order[:added]


@jit()
def _iterate(
    model: Model,
    table: np.ndarray,
    value: np.ndarray,
    stale: np.ndarray,
    order: np.ndarray,
    discount: float,
) -> None:
    """Value iteration in place, over the tried actions of the states in `order`.

    A state is worked on again only once a successor has changed, so settled parts cost nothing.
    """
    bounds, targets, chances = model.successors
    back_bounds, origins, _ = model.predecessors
    actions = table.shape[1]
    changed = True
    while changed:
        changed = False
        for state in order:
            if not stale[state]:
                continue
            stale[state] = False
            best = -np.inf
            for action in range(actions):
                if model.tried[state, action]:
                    pair, onward = state * actions + action, 0.0
                    for entry in range(bounds[pair], bounds[pair + 1]):
                        onward += chances[entry] * value[targets[entry]]
                    table[state, action] = model.reward[state, action] + discount * onward
                best = max(best, table[state, action])
            if abs(best - value[state]) > TOLERANCE * (1 + abs(best)):
                value[state], changed = best, True
                for entry in range(back_bounds[state], back_bounds[state + 1]):
                    stale[origins[entry]] = True
