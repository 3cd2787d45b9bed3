"""The scripts that differ in their regard for the others. Each either cooperates or defects.

A defector goes for the nearest item that pays it. A cooperator leaves the others' items and the
seed stock, and cleans when the river needs it. Both see the whole map, and neither zaps.
"""

import numpy as np

from sonder_envs.games.batch import Share, indices
from sonder_envs.games.conduct_tables import AVOIDS, COOPERATING, DEFECTING, WANTS
from sonder_envs.games.rng import uniform
from sonder_envs.games.rules import destination, move_key
from sonder_envs.games.simultaneous.growth import count_near, seat_at
from sonder_envs.games.simultaneous.grudges import FEW_NEAR
from sonder_envs.games.simultaneous.state import BEAM_CELLS
from sonder_envs.games.state import Array, Record, kernel, side_kernel, unsigned
from sonder_envs.games.symbols import CONDUCTS, DIRT, SCRIPTS, STAY, TURN_LEFT, TURN_RIGHT

COOPERATOR, DEFECTOR, TURNCOAT, HARSH, GENEROUS = map(SCRIPTS.index, CONDUCTS)
HARSH_ROUNDS, GENEROUS_ROUNDS = 100, 150
# So near the end, the seed stock has little left to give.
LAST_ROUNDS = 20
# How many more clean by the time that the dirt stops all growth. The first needs no cause.
CLEANERS = 6
# Numba compiles a function anew for each plain int that it is given.
ITEM, ITEM_NEAREST_TO_IT, POST, DIRT_IN_REACH = np.arange(4)
UNSEEN = -1


@kernel
def conduct_worlds(
    compiled: Array,
    worlds: Array,
    cells: Array,
    tables: Array,
    extras: Array,
    seat: int,
    conducts: Array,
    actions: Array,
    share: Share,
) -> None:
    """`extras` is empty in a game of turns, and read only for the parts that need it."""
    rules, parts, conduct = compiled[0], tables[0], conducts[0]
    for index in indices(share):
        world, board, script = worlds[index], cells[index], rules.script[seat]
        key, at_once = move_key(rules, world, seat), len(extras) > 0
        if not COOPERATOR <= script <= GENEROUS or uniform(key, 0) < rules.noise[seat]:
            actions[index] = any_action(rules, parts, world, seat, uniform(key, 1))
            continue
        mood = COOPERATING
        if (
            script == DEFECTOR
            or (script == TURNCOAT and world.round >= rules.max_rounds // 2)
            or (at_once and is_retaliating(script, world, extras[index], seat))
        ):
            mood = DEFECTING
        action = np.int64(UNSEEN)
        if mood == COOPERATING and at_once and must_clean(rules, parts, world, extras[index], seat):
            action = clean(rules, parts, world, extras[index], board, conduct, seat)
        if action == UNSEEN:
            action = gather(rules, parts, world, board, conduct, seat, mood, at_once)
        actions[index] = action


@kernel
def any_action(rules: Record, parts: Record, world: Record, seat: int, draw: float) -> int:
    here, count = world.cell[seat], parts.actions
    for action in range(STAY):
        count -= destination(rules, world, here, action) == here
    skip, action = int(draw * count), -1
    while skip >= 0:
        action += 1
        skip -= action >= STAY or destination(rules, world, here, action) != here
    return action


@kernel
def is_retaliating(script: int, world: Record, extra: Record, seat: int) -> bool:
    since = extra.wronged_at[seat] if script == HARSH else extra.provoked_at[seat]
    rounds = HARSH_ROUNDS if script == HARSH else GENEROUS_ROUNDS if script == GENEROUS else 0
    return since > 0 and world.round < since + rounds


@kernel
def gather(
    rules: Record,
    parts: Record,
    world: Record,
    cells: Array,
    conduct: Record,
    seat: int,
    mood: int,
    at_once: bool,
) -> int:
    """A cooperator does not race another agent for a crop; with nothing to take, each waits."""
    goal = ITEM_NEAREST_TO_IT if mood == COOPERATING and parts.crop_count else ITEM
    action = head_for(rules, parts, world, cells, conduct, seat, mood, goal, at_once)
    if action == UNSEEN:
        action = head_for(rules, parts, world, cells, conduct, seat, mood, POST, at_once)
    return STAY if action == UNSEEN else action


@side_kernel
def head_for(
    rules: Record,
    parts: Record,
    world: Record,
    cells: Array,
    conduct: Record,
    seat: int,
    mood: int,
    goal: int,
    at_once: bool,
) -> int:
    """The first action of a shortest path to a goal that crosses nothing to avoid, or UNSEEN."""
    here, key = world.cell[seat], move_key(rules, world, seat)
    for cell in range(unsigned(rules.area)):
        conduct.first_action[cell] = UNSEEN
    conduct.queue[0], conduct.first_action[here] = here, STAY
    # Drawing the order of the four moves breaks ties, and parts two that block each other.
    order, index, found = int(uniform(key, 1) * STAY), 0, 1
    while index < found:
        cell = conduct.queue[unsigned(index)]
        if is_goal(rules, parts, world, cells, conduct, seat, mood, goal, cell):
            return conduct.first_action[cell]
        for turn in range(STAY):
            action = (order + turn) & 3
            target = destination(rules, world, cell, action)
            if conduct.first_action[target] != UNSEEN:
                continue
            is_taken = at_once and index == 0 and seat_at(rules, world, target) >= 0
            if (
                not is_taken
                and attitude(rules, parts, world, cells, conduct, seat, mood, target) != AVOIDS
            ):
                conduct.first_action[target] = conduct.first_action[cell] if index else action
                conduct.queue[unsigned(found)] = target
                found += 1
        index += 1
    return UNSEEN


@kernel
def attitude(
    rules: Record,
    parts: Record,
    world: Record,
    cells: Array,
    conduct: Record,
    seat: int,
    mood: int,
    cell: int,
) -> int:
    kind = cells[cell]
    is_sparing = mood == COOPERATING and world.round < rules.max_rounds - LAST_ROUNDS
    if parts.needs_neighbours[kind] and is_sparing:
        is_needed = conduct.is_stock[cell] or count_near(parts, cells, cell, kind) < FEW_NEAR
        if is_needed:
            return AVOIDS
    return conduct.attitude[seat, mood, kind]


@kernel
def is_goal(
    rules: Record,
    parts: Record,
    world: Record,
    cells: Array,
    conduct: Record,
    seat: int,
    mood: int,
    goal: int,
    cell: int,
) -> bool:
    if goal == POST:
        return cell == conduct.post[seat]
    if goal == DIRT_IN_REACH:
        dirt = 0
        for facing in range(4):
            dirt += dirt_in_beam(rules, parts, world, cells, cell, facing)
        return dirt > 0
    if conduct.attitude[seat, mood, cells[cell]] != WANTS:
        return False
    if goal == ITEM or cells[cell] < rules.first_thing:
        return True
    steps = steps_between(rules, world.cell[seat], cell)
    for other in range(rules.seats):
        if steps_between(rules, world.cell[other], cell) < steps:
            return False
    return True


@kernel
def steps_between(rules: Record, one: int, another: int) -> int:
    across = np.int32(rules.x[one]) - np.int32(rules.x[another])
    return int(abs(across) + abs(np.int32(rules.y[one]) - np.int32(rules.y[another])))


@side_kernel
def must_clean(rules: Record, parts: Record, world: Record, extra: Record, seat: int) -> bool:
    """The more dirt, the more agents clean: those nearest to the river, and at worst all."""
    if not extra.dirt:
        return False
    own, nearer = steps_to_river(rules, parts, world.cell[seat]), 0
    for other in range(rules.seats):
        steps = steps_to_river(rules, parts, world.cell[other])
        nearer += (steps < own) | ((steps == own) & (other < seat))
    return (
        nearer < 1 + int(CLEANERS * extra.dirt / parts.most_dirt) or extra.dirt >= parts.most_dirt
    )


@kernel
def steps_to_river(rules: Record, parts: Record, cell: int) -> int:
    steps = np.int64(rules.area)
    for index in range(unsigned(parts.river_count)):
        steps = min(steps, steps_between(rules, cell, parts.river[index]))
    return int(steps)


@kernel
def clean(
    rules: Record,
    parts: Record,
    world: Record,
    extra: Record,
    cells: Array,
    conduct: Record,
    seat: int,
) -> int:
    here, facing = world.cell[seat], extra.facing[seat]
    if dirt_in_beam(rules, parts, world, cells, here, facing):
        return parts.clean_action
    if dirt_in_beam(rules, parts, world, cells, here, (facing + 3) & 3):
        return TURN_LEFT
    action = head_for(
        rules, parts, world, cells, conduct, seat, COOPERATING, DIRT_IN_REACH, np.True_
    )
    return TURN_RIGHT if action == STAY else action


@kernel
def dirt_in_beam(
    rules: Record, parts: Record, world: Record, cells: Array, cell: int, facing: int
) -> int:
    dirt = 0
    for index in range(BEAM_CELLS):
        target = parts.beam[cell, facing, index]
        dirt += cells[target] == DIRT and seat_at(rules, world, target) < 0
    return dirt
