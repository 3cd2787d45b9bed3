"""Checking stored worlds. They may be a stranger's, and the kernels trust every index in them."""

import numpy as np

from sonder_envs.games import parts
from sonder_envs.games.game import Game
from sonder_envs.games.state import Array
from sonder_envs.games.symbols import FLOOR, WALL


def check_worlds(game: Game, compiled: Array, worlds: Array, cells: Array) -> None:
    """Raises ValueError for a world that would lead a kernel outside its arrays."""
    rules = compiled[0]
    seats = int(rules["seats"])
    places = np.minimum(worlds["cell"][:, :seats], rules["area"])
    area, kinds = int(rules["area"]), [*range(len(game.map_kinds))]
    if game.file.simultaneous:
        kinds = [*parts.names_in_view(game.file, 0)]
    taken = cells[:, area + 1 : 2 * area + 1]
    flags = [worlds[name].view(np.uint8) for name in ("button_used", "terminated", "truncated")]
    faults = {
        "turn": (worlds["turn"] < 0) | (worlds["turn"] >= seats),
        "status": ~np.isin([worlds["status"], *flags], (0, 1)),
        # The cell after the last one is a wall.
        "agent": rules["terrain"][places] == WALL,
        "map": ~np.isin(cells[:, : area + 1], kinds),
        "taken item": ~np.isin(taken, [FLOOR, *np.flatnonzero(rules["delay"])]),
    }
    refuse(faults)


def refuse(faults: dict[str, Array]) -> None:
    for name, wrong in faults.items():
        if wrong.any():
            raise ValueError(f"a world's {name} is out of range")
