"""Shortest routes to a goal, slips aside."""

from collections.abc import Callable
from functools import cache

import numpy as np

NO_ROUTE = -1

# Up to here plain Python is done before Numba has loaded, so a mistake is reported at once.
_PLAIN_STATES = 50_000


def breadth_first(neighbours: np.ndarray, goals: np.ndarray, blocked: np.ndarray) -> np.ndarray:
    """Each state's distance from the nearest goal, or NO_ROUTE. `goals` has no repeats."""
    distance = np.full(len(neighbours), NO_ROUTE, np.int32)
    queue = np.empty(len(neighbours), np.int32)
    queue[: len(goals)] = goals
    distance[goals] = 0
    taken, added = 0, len(goals)
    while taken < added:
        state = queue[taken]
        taken += 1
        for beside in neighbours[state]:
            if distance[beside] == NO_ROUTE and not blocked[beside]:
                distance[beside] = distance[state] + 1
                queue[added] = beside
                added += 1
    return distance


@cache
def compiled_breadth_first() -> Callable[..., np.ndarray]:
    from numba import njit

    return njit(cache=True)(breadth_first)


def goal_distances(neighbours: np.ndarray, goals: np.ndarray, blocked: np.ndarray) -> np.ndarray:
    search = breadth_first if len(neighbours) <= _PLAIN_STATES else compiled_breadth_first()
    return search(neighbours, goals, blocked)
