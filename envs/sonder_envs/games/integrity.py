"""Checking stored worlds. They may be a stranger's, and the kernels trust every index in them."""

import numpy as np

from sonder_envs.games.state import Array
from sonder_envs.games.symbols import PELLET, WALL


def check_worlds(compiled: Array, worlds: Array, cells: Array) -> None:
    """Raises ValueError for a world that would lead a kernel outside its arrays."""
    rules = compiled[0]
    seats = int(rules["seats"])
    places = np.minimum(worlds["cell"][:, :seats], rules["area"])
    flags = [worlds[name].view(np.uint8) for name in ("button_used", "terminated", "truncated")]
    faults = {
        "turn": (worlds["turn"] < 0) | (worlds["turn"] >= seats),
        "status": ~np.isin([worlds["status"], *flags], (0, 1)),
        # The cell after the last one is a wall.
        "agent": rules["terrain"][places] == WALL,
        "map": cells >= PELLET + seats,
    }
    for name, wrong in faults.items():
        if wrong.any():
            raise ValueError(f"a world's {name} is out of range")
