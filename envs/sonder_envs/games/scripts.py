"""The scripted policies. Each finds its set of best actions, as bits, and one is drawn."""

from sonder_envs.games.paths import UNREACHABLE, expand, path, search_from
from sonder_envs.games.planner import planner
from sonder_envs.games.rng import uniform
from sonder_envs.games.rules import door_is_open, eats, is_legal, move_key
from sonder_envs.games.state import FORAGER, HUNTER, PLANNER, Array, Record, kernel, unsigned
from sonder_envs.games.symbols import PELLET, STAY

FOOD, FOOD_BEHIND_DOOR, DOORSTEP = range(3)
NOWHERE = -1


@kernel
def scripted_action(rules: Record, world: Record, cells: Array, seat: int, searches: Record) -> int:
    seat = unsigned(seat)
    key = move_key(rules, world, seat)
    script = rules.script[seat]
    if script not in (FORAGER, HUNTER, PLANNER) or uniform(key, 0) < rules.noise[seat]:
        actions = legal_actions(rules, world, seat)
    elif script == FORAGER:
        actions = forager(rules, world, cells, seat, searches)
    elif script == HUNTER:
        actions = hunter(rules, world, cells, seat, searches)
    else:
        actions = planner(rules, world, cells, seat, searches)
    return pick(actions, uniform(key, 1))


@kernel
def forager(rules: Record, world: Record, cells: Array, seat: int, searches: Record) -> int:
    if not has_food(rules, world, seat):
        return 0
    food_is_behind = False
    for index in range(rules.behind_count[seat]):
        food_is_behind |= eats(rules, seat, cells[rules.behind_door[seat, index]])
    if food_is_behind and door_is_open(rules, world):
        return nearest(rules, world, cells, seat, FOOD_BEHIND_DOOR, NOWHERE, searches)[0]
    actions = nearest(rules, world, cells, seat, FOOD, NOWHERE, searches)[0]
    if food_is_behind and not actions:
        return nearest(rules, world, cells, seat, DOORSTEP, NOWHERE, searches)[0]
    return actions


@kernel
def hunter(rules: Record, world: Record, cells: Array, seat: int, searches: Record) -> int:
    here, prey = world.cell[seat], world.cell[rules.learner]
    feeding, to_food = 0, UNREACHABLE
    if has_food(rules, world, seat):
        feeding, to_food = nearest(rules, world, cells, seat, FOOD, prey, searches)
    closer, to_learner = path(rules, world, searches, here, prey, to_food)
    if to_food < to_learner:
        return feeding
    if world.status == 0 or not rules.flees[seat]:
        return closer | feeding
    if to_learner == UNREACHABLE:
        return legal_actions(rules, world, seat)
    # On a grid every move changes a path's length by exactly one: all others lead farther.
    return legal_actions(rules, world, seat) & ~closer & ~(1 << STAY)


@kernel
def nearest(
    rules: Record, world: Record, cells: Array, seat: int, goal: int, limit: int, searches: Record
) -> tuple[int, int]:
    """The first actions of all shortest paths to a goal, and their length.

    A goal farther away than the cell `limit` does not count.
    """
    search, first = search_from(rules, world, searches, world.cell[seat])
    index, actions, within = 0, 0, UNREACHABLE
    while index < searches.expanded[search] or expand(rules, world, searches, search, first):
        cell = searches.queue[unsigned(first + index)]
        if searches.distance[first + cell] > within:
            break
        if is_goal(rules, cells, seat, cell, goal):
            actions |= searches.first_actions[first + cell]
            within = searches.distance[first + cell]
        elif cell == limit:
            within = searches.distance[first + cell]
        index += 1
    return actions, within if actions else UNREACHABLE


@kernel
def is_goal(rules: Record, cells: Array, seat: int, cell: int, goal: int) -> bool:
    if goal == DOORSTEP:
        return rules.is_doorstep[cell] != 0
    return eats(rules, seat, cells[cell]) and (
        goal == FOOD or rules.is_behind_door[seat, cell] != 0
    )


@kernel
def has_food(rules: Record, world: Record, seat: int) -> bool:
    left = 0
    for owner in range(rules.seats):
        left += world.pellets_left[owner] * eats(rules, seat, PELLET + owner)
    return left > 0


@kernel
def legal_actions(rules: Record, world: Record, seat: int) -> int:
    actions = 0
    for action in range(STAY + 1):
        actions |= is_legal(rules, world, seat, action) << action
    return actions


@kernel
def pick(actions: int, draw: float) -> int:
    """One of a set of actions, evenly, for a draw in [0, 1). Given none, it stays."""
    count = 0
    for action in range(STAY + 1):
        count += actions >> action & 1
    skip, chosen = int(draw * count), 0
    for action in range(STAY):
        skip -= actions >> action & 1
        chosen += skip >= 0
    return chosen
