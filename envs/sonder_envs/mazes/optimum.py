"""The least expected number of steps to a goal, slips included, by value iteration."""

import numpy as np
from numba import njit

from sonder_envs.mazes.routes import NO_ROUTE, compiled_breadth_first
from sonder_envs.mazes.rules import BUMPED, DIRECTIONS, Rules, move

TOLERANCE = 1e-9

_distances = compiled_breadth_first()


@njit(cache=True)
def least_expected_steps(
    rules: Rules, goals: np.ndarray, blocked_from: np.ndarray, trial: int
) -> np.ndarray:
    """For each state, or infinity where there is no route: (states,)."""
    distance = _distances(rules.neighbours, goals, blocked_from <= trial)
    steps = np.where(distance == NO_ROUTE, np.inf, distance / (1 - rules.slip))
    # Sweeping outward from the goals carries each improvement along a whole route at once.
    order = np.argsort(distance, kind="mergesort")[np.sum(distance <= 0) :]
    stale = distance > 0
    while stale.any():
        for state in order:
            if stale[state]:
                stale[state] = False
                best = _best_action_steps(rules, blocked_from, trial, steps, state)
                if abs(best - steps[state]) > TOLERANCE * best:
                    for direction in range(DIRECTIONS):
                        beside = rules.neighbours[state, direction]
                        stale[beside] = distance[beside] > 0 and beside != state
                steps[state] = best
    return steps


@njit(cache=True, inline="always")
def _best_action_steps(
    rules: Rules, blocked_from: np.ndarray, trial: int, steps: np.ndarray, state: int
) -> float:
    slip = rules.slip
    best = np.inf
    for action in range(DIRECTIONS):
        onward, leaves = 1.0, 0.0
        # One value of luck from each of the three ranges that `move` tells apart.
        for luck, chance in ((0.0, slip / 2), (slip / 2, slip / 2), (slip, 1 - slip)):
            outcome = move(rules, blocked_from, trial, state, action, luck)
            if outcome != BUMPED:
                onward += chance * steps[rules.neighbours[state, outcome]]
                leaves += chance
        # A bump repeats the attempt, so its loop is summed and not iterated.
        if leaves > 0:
            best = min(best, onward / leaves)
    return best
