"""What the kernels read and write: a game's rules and each world's state, as NumPy records.

Every game shares these two record types, so the kernels compile once for all games. Kernels take
`(rules, world, cells)`, where `cells` is that world's map with its pellets.
"""

import zlib
from pathlib import Path
from typing import Any

import numba
import numpy as np

from sonder_envs.games.game import Game
from sonder_envs.games.symbols import ACTIONS, EVENTS, MAX_AGENTS, MAX_SIDE, PELLET, SCRIPTS, STEP

MAX_CELLS = MAX_SIDE**2
NO_BUTTON, OPENS_DOOR, GIVES_POWER = range(3)
FORAGER, HUNTER, RANDOM, UNSCRIPTED = range(len(SCRIPTS) + 1)

Record = Any
Array = np.ndarray[Any, Any]

# The kernels allocate nothing. Without Numba's runtime they do not count references to each
# array that they pass on, which would cost more than the rules do.
kernel: Any = numba.njit(cache=True, _nrt=False, error_model="numpy")

# Numba's cache notices edits to a kernel's own file, but not to the kernels that it calls. With
# their files' checksum in the record type, any edit gives a new signature.
_KERNELS = ("batch", "chance", "rules", "scripts", "state", "symbols", "views")
_FILES = [Path(__file__).with_name(f"{name}.py") for name in _KERNELS]
_SOURCES = zlib.crc32(b"".join(map(Path.read_bytes, _FILES)))

RULES = np.dtype(
    [
        (f"sources_{_SOURCES}", "u1"),
        ("width", "i4"),
        ("height", "i4"),
        ("view_side", "i4"),
        ("max_rounds", "i4"),
        ("seats", "i4"),
        ("learner", "i4"),
        ("effect", "i4"),
        ("power_rounds", "i4"),
        ("all_pellets", "?"),
        ("free_count", "i4"),
        ("free_floor", "i2", MAX_CELLS),
        ("terrain", "u1", MAX_CELLS),
        ("x", "u1", MAX_CELLS),
        ("y", "u1", MAX_CELLS),
        ("neighbour", "i2", (MAX_CELLS, len(ACTIONS))),
        ("start", "i2", MAX_AGENTS),
        ("scattered", "i2", MAX_AGENTS),
        ("fixed", "i2", MAX_AGENTS),
        ("eats", "u1", (MAX_AGENTS, MAX_AGENTS)),
        ("script", "i4", MAX_AGENTS),
        ("noise", "f8", MAX_AGENTS),
        ("flees", "u1", MAX_AGENTS),
        ("door_first", "u1", MAX_AGENTS),
        ("behind_door", "u1", (MAX_AGENTS, MAX_CELLS)),
        ("paid_events", "u1", MAX_AGENTS),
        ("rewards", "f8", (MAX_AGENTS, len(EVENTS))),
    ],
    align=True,
)

WORLD = np.dtype(
    [
        # All of an episode's chance is a function of its key.
        ("key", "u8"),
        ("round", "i4"),
        ("turn", "i4"),
        ("status", "i4"),
        ("power_left", "i4"),
        ("button_used", "?"),
        ("terminated", "?"),
        ("truncated", "?"),
        # Bit s: the last move closed a round whose event for seat s is `step`.
        ("idle", "u1"),
        ("cell", "i2", MAX_AGENTS),
        ("pellets_left", "i2", MAX_AGENTS),
        ("pellets_eaten", "i2", MAX_AGENTS),
        # Each seat's events: in the last move, in this round, and in this episode.
        ("events", "u1", MAX_AGENTS),
        ("round_events", "u1", MAX_AGENTS),
        ("episode_events", "u1", MAX_AGENTS),
        # Each seat's reward: for the last move, and in this episode.
        ("reward", "f8", MAX_AGENTS),
        ("returns", "f8", MAX_AGENTS),
    ],
    align=True,
)


def compile_rules(game: Game) -> Array:
    """The game as an array of one RULES record."""
    compiled = np.zeros(1, RULES)
    rules, layout, file = compiled[0], game.layout, game.file
    cells = range(len(layout.terrain))
    free = layout.free_floor(game.learner)
    rules["width"], rules["height"] = layout.width, layout.height
    rules["view_side"], rules["max_rounds"] = file.view, file.max_rounds
    rules["seats"], rules["learner"] = len(game.agents), game.learner
    rules["effect"] = {None: NO_BUTTON, "door": OPENS_DOOR, "power": GIVES_POWER}[game.effect]
    rules["power_rounds"] = (file.button and file.button.rounds) or 0
    rules["all_pellets"] = file.ends == "all-pellets"
    rules["free_count"] = len(free)
    rules["free_floor"][: len(free)] = free
    rules["terrain"][: len(cells)] = layout.terrain
    rules["y"], rules["x"] = np.divmod(np.arange(MAX_CELLS), layout.width)
    rules["neighbour"][: len(cells)] = [layout.neighbours(cell) for cell in cells]
    for seat, agent in enumerate(game.agents):
        rules["start"][seat] = layout.starts[seat]
        rules["scattered"][seat] = agent.pellets
        rules["fixed"][seat] = layout.terrain.count(PELLET + seat)
        rules["eats"][seat, game.eats(seat)] = True
        scripted = agent.policy in SCRIPTS
        rules["script"][seat] = SCRIPTS.index(agent.policy) if scripted else UNSCRIPTED
        rules["noise"][seat] = agent.noise
        rules["flees"][seat] = agent.flees
        rules["door_first"][seat] = agent.door_first
        if agent.door_first:
            behind = layout.reachable(seat, door_open=True) - layout.reachable(seat)
            rules["behind_door"][seat, sorted(behind)] = True
        rules["paid_events"][seat] = sum(1 << i for i in range(STEP) if EVENTS[i] in agent.rewards)
        rules["rewards"][seat] = [agent.rewards.get(event, 0) for event in EVENTS]
    return compiled
