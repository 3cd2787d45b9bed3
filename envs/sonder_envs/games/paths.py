"""Shortest paths, by breadth-first searches that are kept.

A search depends only on its start and on the door, so every world of a game shares it, and it is
carried no farther than some world has needed. A small map's searches all fit; on a large one
they replace each other.
"""

import numpy as np

from sonder_envs.games.rules import destination, door_is_open
from sonder_envs.games.state import MAX_CELLS, Record, kernel, unsigned
from sonder_envs.games.symbols import STAY

UNREACHABLE = MAX_CELLS
ROOM = 2**19
PLANNED_PRIZES = 4
PRIZE_SETS = 2**PLANNED_PRIZES
# The planner's room to work in. It keeps nothing from one move to the next.
PLAN = np.dtype(
    [
        # For entering each cell: what it pays every time, what it pays only once, and its value
        # for each set of the planned prizes that may be left.
        ("gain", "f8", MAX_CELLS),
        ("prize", "f8", MAX_CELLS),
        ("value", "f8", (MAX_CELLS, PRIZE_SETS)),
        # Its prize discounted by the distance, and its bit in those sets.
        ("appeal", "f8", MAX_CELLS),
        ("bit", "u1", MAX_CELLS),
        # A ring of the cells whose values are yet to be passed on.
        ("queue", "u2", MAX_CELLS),
        ("is_queued", "u1", MAX_CELLS),
    ],
    align=True,
)
SEARCHES = np.dtype(
    [
        # For each search: its start and door (0 if none yet), and its progress along its queue.
        ("name", "u2", 2 * MAX_CELLS),
        ("expanded", "u2", 2 * MAX_CELLS),
        ("found", "u2", 2 * MAX_CELLS),
        # For each search, an entry for every cell. Cells not yet found have no first actions.
        ("queue", "u2", ROOM),
        ("distance", "u2", ROOM),
        ("first_actions", "u1", ROOM),
        ("plan", PLAN),
    ],
    align=True,
)


@kernel
def search_from(rules: Record, world: Record, searches: Record, start: int) -> tuple[int, int]:
    """The number of the search from `start`, and where its entries begin."""
    name, area = unsigned(2 * start + door_is_open(rules, world) + 1), unsigned(rules.area)
    search = name if (name + 1) * area <= ROOM else unsigned(name % unsigned(ROOM // area))
    first = unsigned(search * area)
    if searches.name[search] != name:
        for index in range(searches.found[search]):
            searches.first_actions[first + searches.queue[first + index]] = 0
        searches.name[search], searches.expanded[search], searches.found[search] = name, 0, 1
        searches.queue[first] = start
        searches.distance[first + start] = 0
        searches.first_actions[first + start] = 1 << STAY
    return search, first


@kernel
def expand(rules: Record, world: Record, searches: Record, search: int, first: int) -> bool:
    """Finds the neighbours of the next cell in the queue. False if there is no such cell."""
    if searches.expanded[search] == searches.found[search]:
        return False
    cell = searches.queue[first + searches.expanded[search]]
    searches.expanded[search] += 1
    distance = searches.distance[first + cell] + 1
    for action in range(STAY):
        target = destination(rules, world, cell, action)
        if not searches.first_actions[first + target]:
            searches.distance[first + target] = distance
            searches.queue[first + searches.found[search]] = target
            searches.found[search] += 1
        if searches.distance[first + target] == distance:
            inherited = 1 << action if distance == 1 else searches.first_actions[first + cell]
            searches.first_actions[first + target] |= inherited
    return True


@kernel
def path(
    rules: Record, world: Record, searches: Record, start: int, end: int, within: int
) -> tuple[int, int]:
    """The first actions of all shortest paths between two cells, and their length.

    If they are more than `within` steps apart, it may give none and UNREACHABLE.
    """
    search, first = search_from(rules, world, searches, start)
    # A cell's first actions are complete once the search comes to a cell as far away.
    while searches.expanded[search] < searches.found[search]:
        reached = searches.distance[first + searches.queue[first + searches.expanded[search]]]
        if searches.first_actions[first + end] and reached >= searches.distance[first + end]:
            break
        if reached > within:
            return 0, UNREACHABLE
        expand(rules, world, searches, search, first)
    actions = searches.first_actions[first + end]
    return actions, searches.distance[first + end] if actions else UNREACHABLE
