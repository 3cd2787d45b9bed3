"""Obstacles that appear at random, stay, and never cut a start off from the goals."""

import numpy as np

from sonder_envs.jit import jit
from sonder_envs.mazes.routes import NO_ROUTE, compiled_breadth_first
from sonder_envs.mazes.streams import OBSTACLES, draw_two, stream_for

NEVER = np.iinfo(np.int32).max

_distances = compiled_breadth_first()


@jit()
def place_obstacles(
    neighbours: np.ndarray,
    starts: np.ndarray,
    goals: np.ndarray,
    own_goals: np.ndarray,
    floor: np.ndarray,
    door_settings: np.ndarray,
    rate: float,
    trials: tuple[int, int],
    seed: int,
) -> np.ndarray:
    """The trial from which each state is blocked, or NEVER: (states,).

    Arrivals are a Poisson process, so more trials only add to the same obstacles. Each lands on a
    random state of `floor` that leaves a route under every row of `door_settings`, to one of
    `goals` and to each of `own_goals`.
    """
    blocked_from = np.full(len(neighbours), NEVER, np.int32)
    _, on_route = _routes(neighbours, starts, goals, own_goals, door_settings, blocked_from)
    stream = stream_for(seed, OBSTACLES, 0, 0, 0)
    stream, wait, _ = draw_two(stream)
    time = trials[0] - np.log1p(-wait) / rate
    untried = floor.copy()
    for remaining in range(len(untried), 0, -1):
        if time >= trials[1]:
            break
        stream, wait, pick = draw_two(stream)
        index = int(pick * remaining)
        state, untried[index] = untried[index], untried[remaining - 1]
        blocked_from[state] = int(np.floor(time))
        # Only an obstacle on a known route can cut it, which spares nearly every search.
        if on_route[state]:
            connected, detour = _routes(
                neighbours, starts, goals, own_goals, door_settings, blocked_from
            )
            if not connected:
                blocked_from[state] = NEVER
                continue
            on_route = detour
        time -= np.log1p(-wait) / rate
    return blocked_from


@jit()
def _routes(
    neighbours: np.ndarray,
    starts: np.ndarray,
    goals: np.ndarray,
    own_goals: np.ndarray,
    door_settings: np.ndarray,
    blocked_from: np.ndarray,
) -> tuple[bool, np.ndarray]:
    """Whether every start has a route under every setting of the doors, and one such route each."""
    on_route = np.zeros(len(neighbours), np.bool_)
    for search in range(len(door_settings) * (1 + len(own_goals))):
        own, setting = divmod(search, len(door_settings))
        ends = own_goals[own - 1 : own] if own else goals
        distance, _ = _distances(neighbours, ends, door_settings[setting] | (blocked_from != NEVER))
        for state in starts:
            if distance[state] == NO_ROUTE:
                return False, on_route
            while distance[state] > 0:
                for beside in neighbours[state]:
                    if distance[beside] == distance[state] - 1:
                        state = beside
                        break
                on_route[state] = True
    return True, on_route
