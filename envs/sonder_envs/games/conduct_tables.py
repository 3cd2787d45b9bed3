"""What the cooperator and the defector know before they play: their own tastes, and the map."""

import numpy as np

from sonder_envs.games.game import Game
from sonder_envs.games.rng import derive, uniform
from sonder_envs.games.state import MAX_CELLS, Array, Record, kernel, side_kernel, sources_field
from sonder_envs.games.symbols import MAX_AGENTS, MAX_KINDS, NEAR_CELLS, PELLET, WALL

COOPERATING, DEFECTING = np.arange(2)
PASSES, WANTS, AVOIDS = range(3)
# The annealing of the seed stock: its passes over the soil, and its first heat in best chances.
SWEEPS, HEAT = 2000, 0.4

CONDUCT = np.dtype(
    [
        sources_field("conduct", "conduct_tables"),
        # For each seat, cooperating and defecting: what it makes of each kind of cell.
        ("attitude", "u1", (MAX_AGENTS, 2, MAX_KINDS)),
        ("is_soil", "u1", MAX_CELLS + 1),
        # The cells whose items are left standing, so that the most grow around them.
        ("is_stock", "u1", MAX_CELLS + 1),
        # Where each seat waits for something to grow.
        ("post", "u2", MAX_AGENTS),
        # Room for one search. It keeps nothing from one move to the next.
        ("queue", "u2", MAX_CELLS),
        ("first_action", "i1", MAX_CELLS),
    ],
    align=True,
)


def compile_conduct(game: Game, tables: Array) -> Array:
    """An array of one CONDUCT record. `tables` has the game's PARTS."""
    compiled = np.zeros(1, CONDUCT)
    conduct, parts = compiled[0], tables[0]
    for seat in range(len(game.agents)):
        _set_attitudes(conduct["attitude"][seat], game, seat)
    for crop in parts["crops"][: parts["crop_count"]]:
        conduct["is_soil"][crop["soil"][: crop["soil_count"]]] = True
    if parts["needs_neighbours"].any():
        choose_stock(tables, compiled)
    conduct["post"][: len(game.agents)] = _posts(game, conduct["is_soil"])
    return compiled


def _set_attitudes(attitude: Array, game: Game, seat: int) -> None:
    """From the seat's own table alone. A cooperator leaves what is another's, and of the items
    that are nobody's, all but its favourites."""
    file, table = game.file, game.agents[seat].rewards
    pay = {kind: table.get(event, 0) for kind, event in game.events_on_entering(seat).items()}
    free = range(file.first_thing, file.first_thing + len(file.items))
    favourite = max((pay.get(kind, 0) for kind in free), default=0)
    for kind, reward in pay.items():
        is_item = kind < free.stop
        attitude[:, kind] = AVOIDS if reward < 0 else WANTS if is_item and reward else PASSES
        if is_item and (reward < favourite if kind in free else kind != PELLET + seat):
            attitude[COOPERATING, kind] = AVOIDS


def _posts(game: Game, is_soil: Array) -> list[int]:
    """Beside the centres of as many clusters of the soil as there are seats."""
    layout, seats = game.layout, len(game.agents)
    cells = np.flatnonzero(np.array(layout.terrain) != WALL)
    places, is_soil = np.column_stack(np.divmod(cells, layout.width)), is_soil[cells] != 0
    soil = places[is_soil] if is_soil.any() else places

    def distances(points: Array, centres: Array) -> Array:
        return np.linalg.norm(points[:, None] - centres, axis=-1)

    centres = soil[:1].astype(float)
    while len(centres) < seats:
        centres = np.vstack([centres, soil[distances(soil, centres).min(1).argmax()]])
    for _ in range(10):
        nearest = distances(soil, centres).argmin(1)
        for cluster in np.unique(nearest):
            centres[cluster] = soil[nearest == cluster].mean(0)
    # Nothing grows under an agent, which is worth a few steps.
    return cells[(distances(places, centres) + 3 * is_soil[:, None]).argmin(0)].tolist()


@kernel
def choose_stock(tables: Array, compiled: Array) -> None:
    """Anneals the stock of each crop that needs neighbours, for the most growth around it."""
    parts, conduct = tables[0], compiled[0]
    for number in range(parts.crop_count):
        crop = parts.crops[number]
        for sweep in range(SWEEPS if parts.needs_neighbours[crop.kind] else 0):
            heat, key = HEAT * crop.best * (1 - sweep / SWEEPS), derive(np.uint64(number), sweep)
            for index in range(crop.soil_count):
                cell = crop.soil[index]
                before = _yield_around(parts, conduct, crop, cell)
                conduct.is_stock[cell] ^= 1
                gain = _yield_around(parts, conduct, crop, cell) - before
                conduct.is_stock[cell] ^= uniform(key, index) >= np.exp(gain / heat)


@side_kernel
def _yield_around(parts: Record, conduct: Record, crop: Record, cell: int) -> float:
    """What grows in a round on that cell and those near, where it can be reached."""
    total = 0.0
    for index in range(NEAR_CELLS + 1):
        spot = np.int64(cell if index == NEAR_CELLS else parts.near[cell, index])
        if conduct.is_soil[spot] and not conduct.is_stock[spot]:
            near, has_way_in = 0, False
            for other in parts.near[spot]:
                near += conduct.is_stock[other]
            for facing in range(4):
                if parts.room[spot, facing]:
                    has_way_in |= _is_passage(parts, conduct, spot + parts.stride[facing], spot)
            total += crop.chance[near] * has_way_in
    return total


@kernel
def _is_passage(parts: Record, conduct: Record, cell: int, end: int) -> bool:
    """Whether one can come to `end` by `cell`, as far as two steps show."""
    leads_on = False
    for facing in range(4):
        before = cell + parts.stride[facing]
        if parts.room[cell, facing] and before != end:
            leads_on |= not conduct.is_stock[before]
    return leads_on and not conduct.is_stock[cell]
