"""The rules of items, terrain and company, for one world."""

import numpy as np

from sonder_envs.games.rng import derive, uniform
from sonder_envs.games.state import Array, Record, kernel, side_kernel, unsigned
from sonder_envs.games.symbols import FLOOR

# After so many cells that were not free, an item grows again where it was.
TRIES = 32


@kernel
def are_near(rules: Record, one: int, another: int) -> bool:
    across = abs(np.int32(rules.x[one]) - np.int32(rules.x[another]))
    down = abs(np.int32(rules.y[one]) - np.int32(rules.y[another]))
    return bool((across <= 1) & (down <= 1))


@kernel
def in_company(rules: Record, world: Record, seat: int, cell: int) -> int:
    """1 if `seat` would be, at `cell`. Always 0 in a game without that event."""
    near = False
    for other in range(rules.seats):
        near |= (other != seat) & are_near(rules, cell, world.cell[other])
    return int(near & (rules.company_bit != 0))


@side_kernel
def notice(rules: Record, world: Record, cells: Array, kind: int) -> None:
    """The mover has stepped on `kind`. Sets `world.thing` and `world.company`."""
    world.thing = kind if kind >= rules.first_thing else FLOOR
    if rules.first_thing <= kind < rules.first_terrain:
        cells[world.cell[world.turn]] = FLOOR
    world.company = 0
    if world.turn + 1 == rules.seats or world.terminated:
        for seat in range(rules.seats):
            world.company |= in_company(rules, world, seat, world.cell[seat]) << seat


@kernel
def thing_for(world: Record, seat: int) -> int:
    """Between `act` and `settle`: what `seat` stepped on, which is floor unless it moved."""
    return world.thing if seat == world.turn else FLOOR


@kernel
def events_of(rules: Record, world: Record, seat: int) -> int:
    """Between `act` and `settle`: a seat's events, where bit i is `Game.events[i]`."""
    if not rules.is_rich:
        return unsigned(world.events[seat])
    bits = rules.built_in_bits[world.events[seat]] | rules.thing_bit[thing_for(world, seat)]
    return unsigned(bits | (world.company >> seat & 1) * rules.company_bit)


@side_kernel
def settle_things(rules: Record, world: Record, cells: Array) -> None:
    """Pays for things and company, and notes an item that is to grow again."""
    for seat in range(rules.seats):
        place = (seat, thing_for(world, seat), world.company >> seat & 1)
        world.reward[seat] += rules.cell_reward[place]
        world.busy |= rules.cell_is_paid[place] << seat
    if rules.delay[world.thing]:
        cell = world.cell[world.turn]
        cells[taken(rules, cell)] = world.thing
        cells[due(rules, cell)] = rules.delay[world.thing]


@kernel
def taken(rules: Record, cell: int) -> int:
    """Where `cells` holds the item that was taken from `cell` and is yet to grow again."""
    return rules.area + 1 + np.int64(cell)


@kernel
def due(rules: Record, cell: int) -> int:
    """Where `cells` holds the rounds until then."""
    return rules.area + taken(rules, cell)


@side_kernel
def regrow(rules: Record, world: Record, cells: Array, key: np.uint64) -> None:
    """At the end of a round. Nothing grows under an agent: it waits for a later round."""
    for cell in range(rules.area):
        kind = cells[taken(rules, cell)]
        if kind == FLOOR:
            continue
        if cells[due(rules, cell)] > 1:
            cells[due(rules, cell)] -= 1
            continue
        target = np.int64(cell)
        for draw in range(0 if rules.in_place[kind] or not rules.free_count else TRIES):
            spot = rules.free_floor[unsigned(uniform(derive(key, cell), draw) * rules.free_count)]
            if is_vacant(rules, world, cells, spot) and cells[taken(rules, spot)] == FLOOR:
                target = np.int64(spot)
                break
        if is_vacant(rules, world, cells, target):
            cells[target] = kind
            cells[taken(rules, cell)] = FLOOR


@kernel
def is_vacant(rules: Record, world: Record, cells: Array, cell: int) -> bool:
    vacant = cells[cell] == FLOOR
    for seat in range(rules.seats):
        vacant &= world.cell[seat] != cell
    return vacant
