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

# The draws of an episode's key. Moves take the numbers from FIRST_MOVE on.
SCATTER, NEXT_EPISODE, FIRST_MOVE = range(3)


@kernel
def reset(rules: Record, world: Record, cells: Array, key: np.uint64) -> None:
    world.key = key
    world.round = world.turn = world.status = world.power_left = world.idle = 0
    world.button_used = world.terminated = world.truncated = False
    for seat in range(rules.seats):
        world.cell[seat] = rules.start[seat]
        world.pellets_left[seat] = rules.scattered[seat] + rules.fixed[seat]
        world.pellets_eaten[seat] = 0
        world.events[seat] = world.round_events[seat] = world.episode_events[seat] = 0
        world.reward[seat] = world.returns[seat] = 0.0
    for cell in range(len(cells)):
        cells[cell] = rules.terrain[cell]
    scatter(rules, cells, derive(key, SCATTER))


@kernel
def scatter(rules: Record, cells: Array, key: np.uint64) -> None:
    draws = 0
    for seat in range(rules.seats):
        placed = 0
        while placed < rules.scattered[seat]:
            cell = rules.free_floor[unsigned(uniform(key, draws) * rules.free_count)]
            draws += 1
            # Arithmetic in place of a branch, which the processor could not predict.
            is_free = cells[cell] == FLOOR
            cells[cell] += is_free * (PELLET + seat - FLOOR)
            placed += is_free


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
    if kind >= PELLET and is_won(rules, world):
        world.events[rules.learner] |= WIN
        world.terminated = True
    elif rules.effect == GIVES_POWER:
        meet(rules, world)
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
def are_near(rules: Record, one: int, another: int) -> bool:
    across = abs(np.int32(rules.x[one]) - np.int32(rules.x[another]))
    down = abs(np.int32(rules.y[one]) - np.int32(rules.y[another]))
    return bool((across <= 1) & (down <= 1))


@kernel
def settle(rules: Record, world: Record) -> None:
    """Sends harmed hunters home, passes the turn on, and sets `world.reward` for the move."""
    # A loop of fixed length becomes one instruction, and most moves have no events.
    events = np.uint8(0)
    for seat in range(MAX_AGENTS):
        events |= world.events[seat]
        world.reward[seat] = 0.0
    if events:
        settle_events(rules, world)
    world.turn += 1
    world.idle = 0
    if world.turn == rules.seats or world.terminated:
        end_round(rules, world)
    elif events:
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
        world.reward[seat] = pay_events(rules, seat, world.events[seat])


@kernel
def pay_events(rules: Record, seat: int, events: int) -> float:
    return rules.event_rewards[seat, events]


@kernel
def is_idle(rules: Record, seat: int, events: int) -> bool:
    return events & rules.paid_events[seat] == 0


@kernel
def pay_step(rules: Record, seat: int, events: int) -> float:
    return rules.step_reward[seat] * is_idle(rules, seat, events)


@kernel
def end_round(rules: Record, world: Record) -> None:
    for seat in range(rules.seats):
        world.reward[seat] += pay_step(rules, seat, world.round_events[seat])
        world.returns[seat] += world.reward[seat]
        world.idle |= is_idle(rules, seat, world.round_events[seat]) << seat
        world.round_events[seat] = 0
    world.turn = 0
    world.round += 1
    world.truncated = world.round >= rules.max_rounds and not world.terminated
    if world.power_left > 0:
        world.power_left -= 1
        if world.power_left == 0:
            world.status = 0
