"""Shortest routes to a goal, slips aside."""

from collections.abc import Callable
from functools import cache

import numpy as np

NO_ROUTE = -1

# Up to here plain Python is done before Numba has loaded, so a mistake is reported at once.
_PLAIN_STATES = 50_000


def breadth_first(
    neighbours: np.ndarray, goals: np.ndarray, blocked: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each state's distance from a goal, or NO_ROUTE; and the states with a route, nearest first.

    `goals` has no repeats.
    """
    distance = np.full(len(neighbours), NO_ROUTE, np.int32)
    queue = np.empty(len(neighbours), np.int32)
    for index, goal in enumerate(goals):
        queue[index], distance[goal] = goal, 0
    taken, added = 0, len(goals)
    while taken < added:
        state = queue[taken]
        taken += 1
        for beside in neighbours[state]:
            if distance[beside] == NO_ROUTE and not blocked[beside]:
                distance[beside] = distance[state] + 1
                queue[added] = beside
                added += 1
    return distance, queue[:added]


@cache
def compiled_breadth_first() -> Callable[..., tuple[np.ndarray, np.ndarray]]:
    from sonder_envs.jit import jit

    return jit()(breadth_first)


def goal_distances(neighbours: np.ndarray, goals: np.ndarray, blocked: np.ndarray) -> np.ndarray:
    search = breadth_first if len(neighbours) <= _PLAIN_STATES else compiled_breadth_first()
    return search(neighbours, goals, blocked)[0]
