"""What the kernels read and write: a game's rules and each world's state, as NumPy records.

Every game shares these two record types, so the kernels compile once for all games. Kernels take
`(rules, world, cells)`, where `cells` is that world's map as it looks now, and then one
more cell, a wall that stands for everything outside. Where items grow again, two more maps follow:
the item that was taken from each cell, and the rounds until it is due.
"""

import zlib
from pathlib import Path
from typing import Any

import numpy as np

from sonder_envs.games.game import Game
from sonder_envs.games.layout import Layout
from sonder_envs.games.symbols import (
    ACTIONS,
    COMPANY,
    DOOR,
    EVENTS,
    MAX_AGENTS,
    MAX_KINDS,
    MAX_SIDE,
    MAX_VIEW,
    PELLET,
    SCRIPTS,
    STAY,
    STEP,
    WALL,
)
from sonder_envs.jit import jit

MAX_CELLS = MAX_SIDE**2
NO_BUTTON, OPENS_DOOR, GIVES_POWER = range(3)
FORAGER, HUNTER, PLANNER = map(SCRIPTS.index, ("forager", "hunter", "planner"))
UNSCRIPTED = len(SCRIPTS)

Record = Any
Array = np.ndarray[Any, Any]

# The kernels allocate nothing. Without Numba's runtime they do not count references to each
# array that they pass on, which would cost more than the rules do.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "forceinline": True}
kernel: Any = jit(**_OPTIONS)
# What only some games need is called, which keeps it out of the others' loops.
_CALLED: dict[str, Any] = _OPTIONS | {"forceinline": False}
side_kernel: Any = jit(**_CALLED)

# Numba tests a signed index for being negative at each use, so cells and indices are unsigned.
unsigned: Any = np.uint32


def sources_field(*names: str) -> tuple[str, str]:
    """Numba's cache notices edits to a kernel's own file, but not to the kernels that it calls.
    With their files' checksum in a record type, any edit gives a new signature."""
    texts = ((Path(__file__).parent / f"{name}.py").read_bytes() for name in names)
    return f"sources_{zlib.crc32(b''.join(texts))}", "u1"


_KERNELS = (
    *("batch", "paths", "planner", "rng", "rules", "scripts"),
    *("state", "symbols", "things", "views"),
)

RULES = np.dtype(
    [
        sources_field(*_KERNELS),
        ("width", "i4"),
        ("height", "i4"),
        ("area", "u2"),
        ("view_side", "u2"),
        # For one cell after another, the cells in view from it.
        ("sight", "u2", MAX_CELLS * MAX_VIEW**2),
        ("max_rounds", "i4"),
        ("seats", "u2"),
        ("learner", "u2"),
        ("effect", "i4"),
        ("power_rounds", "i4"),
        ("all_pellets", "?"),
        ("free_count", "i4"),
        ("free_floor", "u2", MAX_CELLS),
        ("terrain", "u1", MAX_CELLS + 1),
        ("x", "u1", MAX_CELLS),
        ("y", "u1", MAX_CELLS),
        # Where each action leads from each cell, with the door shut and with it open.
        ("neighbour", "u2", (2, MAX_CELLS, len(ACTIONS))),
        ("is_doorstep", "u1", MAX_CELLS),
        ("start", "u2", MAX_AGENTS),
        ("scattered", "i2", MAX_AGENTS),
        ("fixed", "i2", MAX_AGENTS),
        # The kinds that each seat eats, as bits.
        ("food", "u2", MAX_AGENTS),
        ("script", "i4", MAX_AGENTS),
        ("noise", "f8", MAX_AGENTS),
        ("flees", "u1", MAX_AGENTS),
        # For a seat with `door_first`, the cells that it reaches only through the door.
        ("is_behind_door", "u1", (MAX_AGENTS, MAX_CELLS)),
        ("behind_door", "u2", (MAX_AGENTS, MAX_CELLS)),
        ("behind_count", "u2", MAX_AGENTS),
        ("paid_events", "u1", MAX_AGENTS),
        # Each seat's reward for every set of events, and for `step`.
        ("event_rewards", "f8", (MAX_AGENTS, 1 << STEP)),
        ("step_reward", "f8", MAX_AGENTS),
        ("has_win", "?"),
        ("has_pellets", "?"),
        ("is_rich", "?"),
        ("regrows", "?"),
        ("first_thing", "u2"),
        ("first_terrain", "u2"),
        # By kind of cell: how many things are scattered, and when and where items grow again.
        ("thing_count", "i2", MAX_KINDS),
        ("delay", "u1", MAX_KINDS),
        ("in_place", "u1", MAX_KINDS),
        # As bits in the order of `Game.events`: each set of built-in events, each thing, company.
        ("built_in_bits", "u4", 1 << STEP),
        ("thing_bit", "u4", MAX_KINDS),
        ("company_bit", "u4"),
        # For stepping on each kind, alone and in company: a seat's reward, and whether it has one.
        ("cell_reward", "f8", (MAX_AGENTS, MAX_KINDS, 2)),
        ("cell_is_paid", "u1", (MAX_AGENTS, MAX_KINDS, 2)),
        ("discount", "f8", MAX_AGENTS),
    ],
    align=True,
)

# Checkpoints hold these records as bytes, so no field may move.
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
        ("cell", "u2", MAX_AGENTS),
        ("pellets_left", "i2", MAX_AGENTS),
        ("pellets_eaten", "i2", MAX_AGENTS),
        # Each seat's events: in the last move, in this round, and in this episode.
        ("events", "u1", MAX_AGENTS),
        ("round_events", "u1", MAX_AGENTS),
        ("episode_events", "u1", MAX_AGENTS),
        # The thing that the last move stepped on, or floor.
        ("thing", "u1"),
        # Bit s: the last move closed a round with seat s in company.
        ("company", "u1"),
        # Bit s: seat s was paid for a thing or for company in this round.
        ("busy", "u1"),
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
    rules["area"] = len(cells)
    rules["view_side"], rules["max_rounds"] = file.view, file.max_rounds
    rules["sight"][: len(cells) * file.view**2] = _sight(layout, file.view).ravel()
    rules["seats"], rules["learner"] = len(game.agents), game.learner
    rules["effect"] = {None: NO_BUTTON, "door": OPENS_DOOR, "power": GIVES_POWER}[game.effect]
    rules["power_rounds"] = (file.button and file.button.rounds) or 0
    rules["all_pellets"] = file.ends == "all-pellets"
    rules["free_count"] = len(free)
    rules["free_floor"][: len(free)] = free
    rules["terrain"][: len(cells) + 1] = [*layout.terrain, WALL]
    rules["y"], rules["x"] = np.divmod(np.arange(MAX_CELLS), layout.width)
    neighbours = np.array([layout.neighbours(cell) for cell in cells])
    into_door = rules["terrain"][neighbours] == DOOR
    rules["neighbour"][0, : len(cells)] = np.where(into_door, neighbours[:, [STAY]], neighbours)
    rules["neighbour"][1, : len(cells)] = neighbours
    rules["is_doorstep"][: len(cells)] = into_door[:, :STAY].any(axis=1)
    for seat, agent in enumerate(game.agents):
        rules["start"][seat] = layout.starts[seat]
        rules["scattered"][seat] = agent.pellets
        rules["fixed"][seat] = layout.terrain.count(PELLET + seat)
        rules["food"][seat] = sum(1 << PELLET + owner for owner in set(game.eats(seat)))
        scripted = agent.policy in SCRIPTS
        rules["script"][seat] = SCRIPTS.index(agent.policy) if scripted else UNSCRIPTED
        rules["noise"][seat] = agent.noise
        rules["flees"][seat] = agent.flees
        if agent.door_first:
            behind = layout.reachable(seat, door_open=True) - layout.reachable(seat)
            rules["is_behind_door"][seat, sorted(behind)] = True
            rules["behind_door"][seat, : len(behind)] = sorted(behind)
            rules["behind_count"][seat] = len(behind)
        rules["paid_events"][seat] = sum(1 << i for i in range(STEP) if EVENTS[i] in agent.rewards)
        for bit, event in enumerate(EVENTS[:STEP]):
            happens = np.arange(1 << STEP) >> bit & 1
            rules["event_rewards"][seat] += happens * agent.rewards.get(event, 0)
        rules["step_reward"][seat] = agent.rewards.get("step", 0)
        rules["discount"][seat] = agent.discount
        _price_cells(rules, game, seat)
    _compile_things(rules, game)
    return compiled


def _compile_things(rules: Record, game: Game) -> None:
    file, bits = game.file, {event: 1 << bit for bit, event in enumerate(game.events)}
    rules["has_win"], rules["has_pellets"] = game.has_win, game.has_pellets()
    rules["is_rich"], rules["company_bit"] = game.is_rich, bits.get(COMPANY, 0)
    rules["first_thing"] = file.first_thing
    rules["first_terrain"] = file.first_thing + len(file.items)
    for name, thing in file.things.items():
        kinds = file.kinds_of(name)
        rules["thing_count"][kinds], rules["thing_bit"][kinds] = thing.count, bits.get(name, 0)
    for name, item in file.items.items():
        kinds = file.kinds_of(name)
        rules["delay"][kinds], rules["in_place"][kinds] = item.delay, item.regrows == "in-place"
    rules["regrows"] = rules["delay"].any()
    happens = np.arange(1 << STEP)[:, None] >> np.arange(STEP) & 1
    rules["built_in_bits"] = happens @ [bits.get(event, 0) for event in EVENTS[:STEP]]


def _price_cells(rules: Record, game: Game, seat: int) -> None:
    table, events = game.agents[seat].rewards, game.events_on_entering(seat)
    for kind, company in np.ndindex(len(game.map_kinds), 2):
        paid = [table[name] for name in (events.get(kind), *[COMPANY] * company) if name in table]
        rules["cell_reward"][seat, kind, company] = sum(paid)
        rules["cell_is_paid"][seat, kind, company] = bool(paid)


def _sight(layout: Layout, side: int) -> Array:
    """[height, width, side, side]: the cells in view from each cell."""
    area = len(layout.terrain)
    padded = np.pad(np.arange(area).reshape(-1, layout.width), side // 2, constant_values=area)
    return np.lib.stride_tricks.sliding_window_view(padded, (side, side))
