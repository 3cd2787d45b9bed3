"""The least expected number of steps to a goal, slips included, by value iteration."""

import numpy as np

from sonder_envs.jit import jit
from sonder_envs.mazes.routes import compiled_breadth_first
from sonder_envs.mazes.rules import BUMPED, DIRECTIONS, Rules, move

TOLERANCE = 1e-9

_distances = compiled_breadth_first()


@jit()
def least_expected_steps(
    rules: Rules, goals: np.ndarray, blocked_from: np.ndarray, trial: int
) -> np.ndarray:
    """For each state, or infinity where there is no route: (states,)."""
    distance, order = _distances(rules.neighbours, goals, blocked_from <= trial)
    steps = np.full(len(distance), np.inf)
    for state in order:
        steps[state] = distance[state] / (1 - rules.slip)
    stale = np.ones(len(distance), np.bool_)
    changed = True
    while changed:
        changed = False
        # Sweeping outward from the goals carries each improvement along a whole route at once.
        for state in order[len(goals) :]:
            if stale[state]:
                stale[state] = False
                best = _best_action_steps(rules, blocked_from, trial, steps, state)
                if abs(best - steps[state]) > TOLERANCE * best:
                    changed = True
                    for direction in range(DIRECTIONS):
                        stale[rules.neighbours[state, direction]] = True
                steps[state] = best
    return steps


@jit(inline="always")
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
