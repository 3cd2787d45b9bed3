"""The scripted policies. Each finds its set of best actions, as bits, and one is drawn."""

import numpy as np

from sonder_envs.games.chance import derive, uniform
from sonder_envs.games.rules import FIRST_MOVE, destination, door_is_open, is_legal
from sonder_envs.games.state import FORAGER, HUNTER, MAX_CELLS, Array, Record, kernel
from sonder_envs.games.symbols import DOOR, PELLET, STAY

# Room for one breadth-first search at a time. A cell's entries hold when its stamp is current.
SEARCH = np.dtype(
    [
        ("current", "i8"),
        ("stamp", "i8", MAX_CELLS),
        ("queue", "i2", MAX_CELLS),
        ("distance", "i2", MAX_CELLS),
        ("first_actions", "u1", MAX_CELLS),
    ],
    align=True,
)

# What a search looks for, as bits.
FOOD, FOOD_BEHIND_DOOR, DOORSTEP, PREY, HOME = (1 << bit for bit in range(5))
UNREACHABLE = MAX_CELLS


@kernel
def scripted_action(rules: Record, world: Record, cells: Array, seat: int, search: Record) -> int:
    key = derive(world.key, FIRST_MOVE + world.round * rules.seats + seat)
    script = rules.script[seat]
    if script not in (FORAGER, HUNTER) or uniform(key, 0) < rules.noise[seat]:
        actions = legal_actions(rules, world, seat)
    elif script == FORAGER:
        actions = forager(rules, world, cells, seat, search)
    else:
        actions = hunter(rules, world, cells, seat, search)
    return pick(actions, uniform(key, 1))


@kernel
def forager(rules: Record, world: Record, cells: Array, seat: int, search: Record) -> int:
    here = world.cell[seat]
    if not has_food(rules, world, seat):
        return 1 << STAY
    if rules.door_first[seat] and door_is_open(rules, world):
        actions, distance = nearest(rules, world, cells, seat, here, FOOD_BEHIND_DOOR, search)
        if distance != UNREACHABLE:
            return actions
    actions, distance = nearest(rules, world, cells, seat, here, FOOD, search)
    if distance == UNREACHABLE and rules.door_first[seat] and not door_is_open(rules, world):
        for cell in range(len(cells)):
            if is_goal(rules, world, cells, seat, cell, FOOD_BEHIND_DOOR):
                return nearest(rules, world, cells, seat, here, DOORSTEP, search)[0]
    return actions


@kernel
def hunter(rules: Record, world: Record, cells: Array, seat: int, search: Record) -> int:
    here = world.cell[seat]
    if world.status == 0 or not rules.flees[seat]:
        return nearest(rules, world, cells, seat, here, FOOD | PREY, search)[0]
    actions, to_food = 0, UNREACHABLE
    if has_food(rules, world, seat):
        actions, to_food = nearest(rules, world, cells, seat, here, FOOD, search)
    to_learner = nearest(rules, world, cells, seat, world.cell[rules.learner], HOME, search)[1]
    return actions if to_food < to_learner else flee(rules, world, seat, to_learner, search)


@kernel
def flee(rules: Record, world: Record, seat: int, to_learner: int, search: Record) -> int:
    """The actions that lead farthest from the learner, given a search from it to this seat."""
    here = world.cell[seat]
    if to_learner == UNREACHABLE:
        return legal_actions(rules, world, seat)
    # On a grid every move changes a path's length by exactly one. The search has met each
    # nearer neighbour, so the others are farther.
    actions = 0
    for action in range(STAY):
        cell = destination(rules, world, here, action)
        nearer = search.stamp[cell] == search.current and search.distance[cell] < to_learner
        if cell != here and not nearer:
            actions |= 1 << action
    return actions if actions else 1 << STAY


@kernel
def nearest(
    rules: Record, world: Record, cells: Array, seat: int, start: int, goal: int, search: Record
) -> tuple[int, int]:
    """The first actions of all shortest paths from `start` to a goal, and their length."""
    search.current += 1
    search.stamp[start] = search.current
    search.queue[0] = start
    search.distance[start] = 0
    search.first_actions[start] = 1 << STAY
    head, tail = 0, 1
    actions, shortest = 0, UNREACHABLE
    while head < tail and search.distance[search.queue[head]] <= shortest:
        cell = search.queue[head]
        head += 1
        distance = search.distance[cell]
        if is_goal(rules, world, cells, seat, cell, goal):
            actions |= search.first_actions[cell]
            shortest = distance
        if actions:
            continue
        for action in range(STAY):
            target = destination(rules, world, cell, action)
            if search.stamp[target] != search.current:
                search.stamp[target] = search.current
                search.distance[target] = distance + 1
                search.first_actions[target] = 0
                search.queue[tail] = target
                tail += 1
            if search.distance[target] == distance + 1:
                search.first_actions[target] |= (
                    1 << action if cell == start else search.first_actions[cell]
                )
    return actions if actions else 1 << STAY, shortest


@kernel
def is_goal(rules: Record, world: Record, cells: Array, seat: int, cell: int, goal: int) -> bool:
    if cells[cell] >= PELLET and rules.eats[seat, cells[cell] - PELLET]:  # noqa: SIM102
        if goal & FOOD or (goal & FOOD_BEHIND_DOOR and rules.behind_door[seat, cell]):
            return True
    if goal & DOORSTEP:
        for action in range(STAY):
            if rules.terrain[rules.neighbour[cell, action]] == DOOR:
                return True
    if goal & PREY and cell == world.cell[rules.learner]:
        return True
    return goal & HOME != 0 and cell == world.cell[seat]


@kernel
def has_food(rules: Record, world: Record, seat: int) -> bool:
    left = 0
    for owner in range(rules.seats):
        left += world.pellets_left[owner] * rules.eats[seat, owner]
    return left > 0


@kernel
def legal_actions(rules: Record, world: Record, seat: int) -> int:
    actions = 0
    for action in range(STAY + 1):
        actions |= is_legal(rules, world, seat, action) << action
    return actions


@kernel
def pick(actions: int, draw: float) -> int:
    """One of a set of actions, evenly, for a draw in [0, 1)."""
    count = 0
    for action in range(STAY + 1):
        count += actions >> action & 1
    skip = int(draw * count)
    for action in range(STAY):
        skip -= actions >> action & 1
        if skip < 0:
            return action
    return STAY
