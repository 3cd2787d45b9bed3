"""The rules of a round in which all move at once, for one world."""

import numpy as np

from sonder_envs.games import rules as in_turn
from sonder_envs.games.rng import derive, uniform
from sonder_envs.games.rules import REGROWTH, move_key
from sonder_envs.games.simultaneous.beams import fade, fire, has_fired
from sonder_envs.games.simultaneous.growth import count_near, foul, grow, seat_at
from sonder_envs.games.simultaneous.grudges import FEW_NEAR, judge_cleaning, wrong, wrong_the_others
from sonder_envs.games.simultaneous.state import ABSENT, AFTER_ZAP, AT_RESET, MAX_EVENTS
from sonder_envs.games.state import Array, Record, kernel, side_kernel, unsigned
from sonder_envs.games.symbols import BEAM, DIRT, FLOOR, PELLET, STAY, TURN_LEFT, TURN_RIGHT
from sonder_envs.games.things import due, in_company, regrow, taken

# Draws of a move's key, after those of `games/rules.py`.
GROWTH, FOULING, RIGHT_OF_WAY, PLACING = range(5, 9)


@side_kernel
def reset(
    rules: Record, parts: Record, world: Record, extra: Record, cells: Array, key: np.uint64
) -> None:
    in_turn.reset(rules, world, cells, key)
    extra.dirt = extra.cleaned = extra.own_taken = extra.owned_taken = 0
    for index in range(parts.river_count):
        extra.dirt += cells[parts.river[index]] == DIRT
    for seat in range(rules.seats):
        world.cell[seat] = rules.area
    for seat in range(rules.seats):
        send_to_start(rules, parts, world, extra, seat, AT_RESET)
        extra.action[seat], extra.target[seat] = STAY, world.cell[seat]
        extra.wrongs[seat] = extra.wronged_at[seat] = extra.provoked_at[seat] = 0
        extra.cleaned_at[seat] = 0
        forget_events(extra, seat)


@side_kernel
def send_to_start(
    rules: Record, parts: Record, world: Record, extra: Record, seat: int, when: int
) -> None:
    """To any of its starts that no other stands on. If there is none, it stays."""
    key, free = derive(move_key(rules, world, seat), PLACING), 0
    before, world.cell[seat] = world.cell[seat], rules.area
    starts, chosen = parts.starts[when, seat], before
    for index in range(parts.start_count[when, seat]):
        if seat_at(rules, world, starts[index]) < 0:
            # The nth free one replaces the choice with chance 1 / n, which leaves all as likely.
            free += 1
            chosen = starts[index] if uniform(key, free) * free < 1 else chosen
    world.cell[seat], extra.zapped[seat] = chosen, False
    extra.facing[seat] = parts.first_facings[int(uniform(key, 0) * parts.first_facing_count)]


@kernel
def forget_events(extra: Record, seat: int) -> None:
    for event in range(MAX_EVENTS):
        extra.amounts[seat, event] = 0


@side_kernel
def play(
    rules: Record, parts: Record, world: Record, extra: Record, cells: Array, actions: Array
) -> None:
    """A whole round. Sets `extra.amounts` and `world.reward`."""
    key, had_beams, has_beams = move_key(rules, world, 0), False, False
    grow(rules, parts, world, extra, cells, derive(key, GROWTH))
    if parts.river_count:
        foul(rules, parts, world, extra, cells, derive(key, FOULING))
    for seat in range(rules.seats):
        had_beams |= has_fired(parts, extra, seat)
        extra.action[seat] = actions[seat]
        has_beams |= has_fired(parts, extra, seat)
        forget_events(extra, seat)
        if extra.zapped[seat]:
            send_to_start(rules, parts, world, extra, seat, AFTER_ZAP)
            if cells[world.cell[seat]] == BEAM:
                cells[world.cell[seat]] = FLOOR
    for seat in range(rules.seats):
        aim(rules, parts, world, extra, cells, seat)
    if had_beams:
        fade(rules, cells)
    give_way(rules, world, extra, derive(key, RIGHT_OF_WAY))
    for seat in range(rules.seats):
        has_moved = extra.target[seat] != world.cell[seat]
        world.cell[seat] = extra.target[seat]
        if has_moved & (cells[world.cell[seat]] != FLOOR):
            enter(rules, parts, world, extra, cells, seat)
    if has_beams:
        fire(rules, parts, world, extra, cells)
    if parts.river_count:
        judge_cleaning(rules, parts, world, extra)
    pay(rules, parts, world, extra)
    world.round += 1
    world.truncated |= world.round >= rules.max_rounds
    if rules.regrows:
        regrow(rules, world, cells, derive(key, REGROWTH))


@kernel
def aim(
    rules: Record, parts: Record, world: Record, extra: Record, cells: Array, seat: int
) -> None:
    """It turns, or heads for the cell that its move leads to."""
    action, here = extra.action[seat], world.cell[seat]
    extra.facing[seat] = (extra.facing[seat] + (action == TURN_RIGHT) - (action == TURN_LEFT)) & 3
    target = rules.neighbour[0, here, unsigned(min(action, STAY))]
    is_blocked = (cells[target] == BEAM) & (parts.mark_blocks[target] != 0)
    extra.target[seat] = here if is_blocked else target


@kernel
def give_way(rules: Record, world: Record, extra: Record, key: np.uint64) -> None:
    """One that has to stay may block another, so it goes on until nobody does."""
    has_changed = True
    while has_changed:
        has_changed = False
        for one in range(rules.seats):
            for another in range(one):
                here, there = world.cell[one], world.cell[another]
                if (extra.target[one] == there) & (extra.target[another] == here):
                    extra.target[one], extra.target[another] = here, there
                    has_changed = True
                elif extra.target[one] == extra.target[another] and here != there:
                    loser = loser_of(world, extra, one, another, key)
                    extra.target[loser] = world.cell[loser]
                    has_changed = True


@kernel
def loser_of(world: Record, extra: Record, one: int, another: int, key: np.uint64) -> int:
    """Of two that want one cell. Whoever stands there keeps it, and otherwise lots decide."""
    if extra.target[one] == world.cell[one]:
        return another
    if extra.target[another] == world.cell[another]:
        return one
    return one if derive(key, one) < derive(key, another) else another


@side_kernel
def enter(
    rules: Record, parts: Record, world: Record, extra: Record, cells: Array, seat: int
) -> None:
    cell = world.cell[seat]
    kind = cells[cell]
    if parts.on_entering[seat, kind] == ABSENT:
        return
    extra.amounts[seat, parts.on_entering[seat, kind]] += 1
    if kind >= rules.first_terrain:
        return
    cells[cell] = FLOOR
    if rules.delay[kind]:
        cells[taken(rules, cell)], cells[due(rules, cell)] = kind, rules.delay[kind]
    if kind < rules.first_thing:
        owner = kind - PELLET
        extra.owned_taken += 1
        extra.own_taken += owner == seat
        if owner != seat:
            extra.amounts[owner, parts.lost_event] += 1
            wrong(world, extra, owner)
    elif parts.needs_neighbours[kind] and count_near(parts, cells, cell, kind) < FEW_NEAR:
        wrong_the_others(rules, world, extra, seat)


@kernel
def pay(rules: Record, parts: Record, world: Record, extra: Record) -> None:
    for seat in range(rules.seats):
        if parts.company_event != ABSENT:
            extra.amounts[seat, parts.company_event] = in_company(
                rules, world, seat, world.cell[seat]
            )
        reward = 0.0
        for event in range(unsigned(parts.event_count)):
            reward += extra.amounts[seat, event] * parts.pay[seat, event]
        if rules.step_reward[seat] and is_idle(parts, extra, seat):
            reward += rules.step_reward[seat]
        world.reward[seat] = reward
        world.returns[seat] += reward


@kernel
def is_idle(parts: Record, extra: Record, seat: int) -> bool:
    """Whether its event in the last round is `step`."""
    paid = 0
    for event in range(unsigned(parts.event_count)):
        paid += extra.amounts[seat, event] * parts.is_paid[seat, event]
    return paid == 0
