"""The rules of growth and of the river's dirt, for one world."""

import math

import numpy as np

from sonder_envs.games.rng import derive, uniform
from sonder_envs.games.state import Array, Record, kernel, side_kernel, unsigned
from sonder_envs.games.symbols import DIRT, NEAR_CELLS, WATER
from sonder_envs.games.things import is_vacant

# Added to the kind of what has just grown, so that it is no neighbour until the next round.
SPROUT = 128


@side_kernel
def grow(
    rules: Record, parts: Record, world: Record, extra: Record, cells: Array, key: np.uint64
) -> None:
    for number in range(parts.crop_count):
        crop = parts.crops[number]
        vigour = 1 - extra.dirt * crop.loss_by_dirt
        if vigour > 0 and sow(rules, parts, world, cells, crop, vigour, derive(key, number)):
            for index in range(unsigned(crop.soil_count)):
                cells[crop.soil[index]] &= SPROUT - 1


@kernel
def sow(
    rules: Record,
    parts: Record,
    world: Record,
    cells: Array,
    crop: Record,
    vigour: float,
    key: np.uint64,
) -> bool:
    """Gives each vacant cell of the soil its chance, and says if it left any sprouts.

    In place of a draw for every cell, it leaps to those that the best chance would choose, and
    keeps each in proportion to its own.
    """
    index, draws, has_sprouts = leap(crop, uniform(key, 0)), 1, False
    while index < crop.soil_count:
        cell = crop.soil[unsigned(index)]
        if is_vacant(rules, world, cells, cell):
            is_social = parts.needs_neighbours[crop.kind] != 0
            near = count_near(parts, cells, cell, crop.kind) if is_social else 0
            if uniform(key, draws) * crop.best < crop.chance[near] * vigour:
                cells[cell] = crop.kind + SPROUT * is_social
                has_sprouts |= is_social
        index += 1 + leap(crop, uniform(key, draws + 1))
        draws += 2
    return has_sprouts


@kernel
def leap(crop: Record, draw: float) -> int:
    """How many cells fail before one succeeds: a geometric number."""
    return int(min(math.log(1 - draw) * crop.gap, crop.soil_count))


@kernel
def count_near(parts: Record, cells: Array, cell: int, kind: int) -> int:
    count = 0
    for index in range(NEAR_CELLS):
        count += cells[parts.near[cell, index]] == kind
    return count


@side_kernel
def foul(
    rules: Record, parts: Record, world: Record, extra: Record, cells: Array, key: np.uint64
) -> None:
    """One clean cell of the river may get dirty, unless an agent stands on it."""
    clean = parts.river_count - extra.dirt
    if world.round <= parts.fouls_after or not clean or uniform(key, 0) >= parts.fouling:
        return
    skip, index = int(uniform(key, 1) * clean), -1
    while skip >= 0 and index + 1 < parts.river_count:
        index += 1
        skip -= cells[parts.river[unsigned(index)]] == WATER
    cell = parts.river[index]
    if seat_at(rules, world, cell) < 0:
        cells[cell] = DIRT
        extra.dirt += 1


@kernel
def seat_at(rules: Record, world: Record, cell: int) -> int:
    """Who stands there, or -1."""
    found = np.int64(-1)
    for seat in range(rules.seats):
        found = np.int64(seat) if world.cell[seat] == cell else found
    return int(found)
