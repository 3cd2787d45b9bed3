"""Checking stored worlds. They may be a stranger's, and the kernels trust every index in them."""

import numpy as np

from sonder_envs.games.state import Array
from sonder_envs.games.symbols import FLOOR, WALL


def check_worlds(compiled: Array, worlds: Array, cells: Array) -> None:
    """Raises ValueError for a world that would lead a kernel outside its arrays."""
    rules = compiled[0]
    seats = int(rules["seats"])
    places = np.minimum(worlds["cell"][:, :seats], rules["area"])
    area, kinds = int(rules["area"]), rules["first_thing"] + np.count_nonzero(rules["thing_bit"])
    taken = cells[:, area + 1 : 2 * area + 1]
    flags = [worlds[name].view(np.uint8) for name in ("button_used", "terminated", "truncated")]
    faults = {
        "turn": (worlds["turn"] < 0) | (worlds["turn"] >= seats),
        "status": ~np.isin([worlds["status"], *flags], (0, 1)),
        # The cell after the last one is a wall.
        "agent": rules["terrain"][places] == WALL,
        "map": cells[:, : area + 1] >= kinds,
        "taken item": ~np.isin(taken, [FLOOR, *np.flatnonzero(rules["delay"])]),
    }
    for name, wrong in faults.items():
        if wrong.any():
            raise ValueError(f"a world's {name} is out of range")
