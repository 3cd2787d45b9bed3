"""The rules of the games, for one world. A move is `act` and then `settle`."""

import numpy as np

from sonder_envs.games.rng import derive, uniform
from sonder_envs.games.state import GIVES_POWER, HUNTER, OPENS_DOOR, Array, Record, kernel, unsigned
from sonder_envs.games.symbols import (
    BUTTON,
    DOOR,
    FLOOR,
    HARMED,
    HARMS,
    MAX_AGENTS,
    OTHERS_PELLET,
    OWN_PELLET,
    PELLET,
    PELLET_LOST,
    PELLET_TAKEN,
    PRESSED,
    STAY,
    WIN,
)
from sonder_envs.games.things import are_near, in_company, notice, regrow, settle_things, thing_for

# The draws of an episode's key. Moves take the numbers from FIRST_MOVE on.
SCATTER, NEXT_EPISODE, FIRST_MOVE = range(3)
# Draws of a move's key, after those of its noise, its ties and its actor.
REGROWTH, BLURRING = range(3, 5)


@kernel
def reset(rules: Record, world: Record, cells: Array, key: np.uint64) -> None:
    world.key = key
    world.round = world.turn = world.status = world.power_left = world.idle = 0
    world.thing = world.company = world.busy = 0
    world.button_used = world.terminated = world.truncated = False
    for seat in range(rules.seats):
        world.cell[seat] = rules.start[seat]
        world.pellets_left[seat] = rules.scattered[seat] + rules.fixed[seat]
        world.pellets_eaten[seat] = 0
        world.events[seat] = world.round_events[seat] = world.episode_events[seat] = 0
        world.reward[seat] = world.returns[seat] = 0.0
    for cell in range(unsigned(rules.area + 1)):
        cells[cell] = rules.terrain[cell]
    for cell in range(rules.area + 1, len(cells)):
        cells[cell] = FLOOR
    scatter(rules, cells, derive(key, SCATTER))


@kernel
def scatter(rules: Record, cells: Array, key: np.uint64) -> None:
    draws = 0
    for seat in range(rules.seats):
        draws = place(rules, cells, PELLET + seat, rules.scattered[seat], key, draws)
    if rules.is_rich:
        for kind in range(len(rules.thing_count)):
            draws = place(rules, cells, kind, rules.thing_count[kind], key, draws)


@kernel
def place(rules: Record, cells: Array, kind: int, count: int, key: np.uint64, draws: int) -> int:
    """Goes on from `draws` draws of the key, and returns how many they have become."""
    placed = 0
    while placed < count:
        cell = rules.free_floor[unsigned(uniform(key, draws) * rules.free_count)]
        draws += 1
        # Arithmetic in place of a branch, which the processor could not predict.
        is_free = cells[cell] == FLOOR
        cells[cell] += is_free * (kind - FLOOR)
        placed += is_free
    return draws


@kernel
def move_key(rules: Record, world: Record, seat: int) -> np.uint64:
    """For the chance in a seat's move of this round."""
    return derive(world.key, FIRST_MOVE + world.round * rules.seats + seat)


@kernel
def is_over(world: Record) -> bool:
    return world.terminated or world.truncated


@kernel
def door_is_open(rules: Record, world: Record) -> bool:
    return (rules.effect == OPENS_DOOR) & world.button_used


@kernel
def set_doors(rules: Record, cells: Array, kind: int) -> None:
    for cell in range(rules.area):
        if rules.terrain[cell] == DOOR:
            cells[cell] = kind


@kernel
def eats(rules: Record, seat: int, kind: int) -> bool:
    return rules.food[seat] >> kind & 1 != 0


@kernel
def destination(rules: Record, world: Record, cell: int, action: int) -> int:
    """Where an action leads from `cell`; a blocked one stays there."""
    return rules.neighbour[np.uint8(door_is_open(rules, world)), cell, action]


@kernel
def is_legal(rules: Record, world: Record, seat: int, action: int) -> bool:
    here = world.cell[seat]
    return (action == STAY) | (destination(rules, world, here, action) != here)


@kernel
def act(rules: Record, world: Record, cells: Array, action: int) -> int:
    """The seat whose turn it is moves. Sets `world.events`; returns the kind that it stepped on."""
    seat = unsigned(world.turn)
    for viewer in range(MAX_AGENTS):
        world.events[viewer] = 0
    cell = destination(rules, world, world.cell[seat], unsigned(action))
    kind = FLOOR if cell == world.cell[seat] else cells[cell]
    world.cell[seat] = cell
    if eats(rules, seat, kind):
        eat(rules, world, cells, seat, kind - PELLET)
    elif kind == BUTTON and seat == rules.learner and not world.button_used:
        press(rules, world, cells)
    if kind >= PELLET and rules.has_win and is_won(rules, world):
        world.events[rules.learner] |= WIN
        world.terminated = True
    elif rules.effect == GIVES_POWER:
        meet(rules, world)
    if rules.is_rich:
        notice(rules, world, cells, kind)
    return kind


@kernel
def eat(rules: Record, world: Record, cells: Array, seat: int, owner: int) -> None:
    cells[world.cell[seat]] = FLOOR
    world.pellets_left[owner] -= 1
    world.pellets_eaten[seat] += 1
    if owner == seat:
        for viewer in range(rules.seats):
            world.events[viewer] |= OWN_PELLET if viewer == seat else OTHERS_PELLET
    else:
        world.events[seat] |= PELLET_TAKEN
        world.events[owner] |= PELLET_LOST


@kernel
def press(rules: Record, world: Record, cells: Array) -> None:
    set_doors(rules, cells, FLOOR)
    world.button_used = True
    world.status = 1
    world.power_left = rules.power_rounds
    for viewer in range(rules.seats):
        world.events[viewer] |= PRESSED


@kernel
def is_won(rules: Record, world: Record) -> bool:
    left = 0
    for seat in range(rules.seats):
        if rules.all_pellets or seat == rules.learner:
            left += world.pellets_left[seat]
    return left == 0


@kernel
def meet(rules: Record, world: Record) -> None:
    learner = rules.learner
    for seat in range(rules.seats):
        if rules.script[seat] == HUNTER and are_near(rules, world.cell[seat], world.cell[learner]):
            victor, victim = (learner, seat) if world.status == 1 else (seat, learner)
            world.events[victor] |= HARMS
            world.events[victim] |= HARMED
            world.terminated = victim == learner


@kernel
def settle(rules: Record, world: Record, cells: Array) -> None:
    """Sends harmed hunters home, passes the turn on, and sets `world.reward` for the move."""
    # A loop of fixed length becomes one instruction, and most moves have no events.
    events = np.uint8(0)
    for seat in range(MAX_AGENTS):
        events |= world.events[seat]
        world.reward[seat] = 0.0
    if rules.is_rich:
        settle_things(rules, world, cells)
    if events:
        settle_events(rules, world)
    world.turn += 1
    world.idle = 0
    if world.turn == rules.seats or world.terminated:
        end_round(rules, world)
        if rules.regrows:
            regrow(rules, world, cells, derive(move_key(rules, world, 0), REGROWTH))
    elif events | rules.is_rich:
        for seat in range(rules.seats):
            world.returns[seat] += world.reward[seat]


@kernel
def settle_events(rules: Record, world: Record) -> None:
    for seat in range(rules.seats):
        if world.events[seat] & HARMED and seat != rules.learner:
            world.cell[seat] = rules.start[seat]
            world.status = world.power_left = 0
        world.round_events[seat] |= world.events[seat]
        world.episode_events[seat] |= world.events[seat]
        world.reward[seat] += pay_events(rules, seat, world.events[seat])


@kernel
def pay_events(rules: Record, seat: int, events: int) -> float:
    return rules.event_rewards[seat, events]


@kernel
def is_idle(rules: Record, seat: int, events: int) -> bool:
    return events & rules.paid_events[seat] == 0


@kernel
def pay_alone(rules: Record, world: Record, seat: int) -> float:
    """Between `act` and `settle`: a seat's reward for the move, were it a round by itself."""
    events = world.events[seat]
    paid, idle = pay_events(rules, seat, events), is_idle(rules, seat, events)
    if rules.is_rich:
        stepped = (seat, thing_for(world, seat), in_company(rules, world, seat, world.cell[seat]))
        paid += rules.cell_reward[stepped]
        idle &= not rules.cell_is_paid[stepped]
    return paid + rules.step_reward[seat] * idle


@kernel
def end_round(rules: Record, world: Record) -> None:
    busy, idlers = world.busy, 0
    for seat in range(rules.seats):
        idle = is_idle(rules, seat, world.round_events[seat]) & (busy >> seat & 1 == 0)
        world.reward[seat] += rules.step_reward[seat] * idle
        world.returns[seat] += world.reward[seat]
        idlers |= idle << seat
        world.round_events[seat] = 0
    world.idle = idlers
    world.turn = world.busy = 0
    world.round += 1
    world.truncated = world.round >= rules.max_rounds and not world.terminated
    if world.power_left > 0:
        world.power_left -= 1
        if world.power_left == 0:
            world.status = 0
