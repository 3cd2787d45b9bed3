"""What simultaneous moves add to `games/state.py`: PARTS beside RULES, and EXTRA beside WORLD.

Kernels take `(rules, parts, world, extra, cells)`, or those of them that they need.
"""

import numpy as np

from sonder_envs.games import parts as named
from sonder_envs.games.game import Game
from sonder_envs.games.integrity import refuse
from sonder_envs.games.state import MAX_CELLS, Array, Record, sources_field
from sonder_envs.games.symbols import (
    CLEANED,
    COMPANY,
    DIRT,
    FACINGS,
    MAX_AGENTS,
    MAX_KINDS,
    MAX_THINGS,
    NEAR,
    NEAR_CELLS,
    WALL,
    ZAPPED,
    ZAPS,
)

MAX_EVENTS = 24
MAX_CROPS = MAX_THINGS + MAX_AGENTS
# An action or an event that the game does not have.
ABSENT = -1
BEAM_CELLS = 4
# An agent's first place, and where a zap sends it.
AT_RESET, AFTER_ZAP = np.arange(2)
# (x, y) of a step ahead at each facing.
AHEAD = ((0, -1), (1, 0), (0, 1), (-1, 0))

# A kind of item that grows.
CROP = np.dtype(
    [
        ("kind", "u1"),
        ("soil_count", "i4"),
        ("soil", "u2", MAX_CELLS),
        # By how many of its kind are near. `best` is the largest, and `gap` 1 / log(1 - best).
        ("chance", "f8", NEAR_CELLS + 1),
        ("best", "f8"),
        ("gap", "f8"),
        # Its growth falls by this much of itself for each dirty cell.
        ("loss_by_dirt", "f8"),
    ],
    align=True,
)

_KERNELS = ("beams", "grudges", "growth", "rounds", "rules", "state", "views")
PARTS = np.dtype(
    [
        sources_field(*(f"simultaneous/{name}" for name in _KERNELS)),
        ("actions", "i4"),
        ("zap_action", "i4"),
        ("clean_action", "i4"),
        ("has_facing", "?"),
        ("first_facing_count", "i4"),
        ("first_facings", "u1", len(FACINGS)),
        ("start_count", "i4", (2, MAX_AGENTS)),
        ("starts", "u2", (2, MAX_AGENTS, MAX_CELLS)),
        ("rows_ahead", "i4"),
        # By facing: a step ahead as (x, y) and in cells, and each cell's steps to the edge.
        ("ahead", "i4", (len(FACINGS), 2)),
        ("stride", "i4", len(FACINGS)),
        ("room", "u1", (MAX_CELLS, len(FACINGS))),
        ("shown_as", "u1", (MAX_AGENTS, MAX_KINDS)),
        # These two hold `rules.area` for a cell beyond the edge.
        ("beam", "u2", (MAX_CELLS, len(FACINGS), BEAM_CELLS)),
        ("near", "u2", (MAX_CELLS, NEAR_CELLS)),
        ("mark_blocks", "u1", MAX_CELLS),
        ("crop_count", "i4"),
        ("crops", CROP, MAX_CROPS),
        ("needs_neighbours", "u1", MAX_KINDS),
        # The river's cells that can get dirty.
        ("river_count", "i4"),
        ("river", "u2", MAX_CELLS),
        ("fouling", "f8"),
        ("fouls_after", "i4"),
        # How many dirty cells stop the most delicate crop.
        ("most_dirt", "f8"),
        ("has_owners", "?"),
        # Events are numbered as in `Game.events`.
        ("event_count", "i4"),
        ("on_entering", "i1", (MAX_AGENTS, MAX_KINDS)),
        *((f"{name}_event", "i4") for name in ("lost", CLEANED, ZAPS, ZAPPED, COMPANY)),
        ("pay", "f8", (MAX_AGENTS, MAX_EVENTS)),
        ("is_paid", "u1", (MAX_AGENTS, MAX_EVENTS)),
    ],
    align=True,
)

# Checkpoints hold these records as bytes, so no field may move.
EXTRA = np.dtype(
    [
        ("facing", "u1", MAX_AGENTS),
        # Each seat's action in the last round, and how much of each event that brought it.
        ("action", "i1", MAX_AGENTS),
        ("amounts", "u1", (MAX_AGENTS, MAX_EVENTS)),
        # It was hit in the last round, and goes to a start before it next moves.
        ("zapped", "u1", MAX_AGENTS),
        # Within a round: where each is heading.
        ("target", "u2", MAX_AGENTS),
        ("dirt", "i4"),
        # In this episode: cells cleaned, and owned items taken by their owner and by anyone.
        ("cleaned", "i4"),
        ("own_taken", "i4"),
        ("owned_taken", "i4"),
        # What a reciprocator remembers; see `grudges.py`. A time is the next round; 0 is never.
        ("wrongs", "i4", MAX_AGENTS),
        ("wronged_at", "i4", MAX_AGENTS),
        ("provoked_at", "i4", MAX_AGENTS),
        ("cleaned_at", "i4", MAX_AGENTS),
    ],
    align=True,
)


def compile_parts(game: Game) -> Array:
    """The game as an array of one PARTS record. A game of turns has one only for its scripts."""
    compiled = np.zeros(1, PARTS)
    parts, file = compiled[0], game.file
    parts["actions"] = len(game.actions)
    for name in ("zap", "clean"):
        parts[f"{name}_action"] = game.actions.index(name) if name in game.actions else ABSENT
    parts["has_facing"], parts["rows_ahead"] = bool(file.facing), named.rows_ahead(file)
    first = sorted({*map(FACINGS.index, file.facing.at_start)}) if file.facing else [0]
    parts["first_facing_count"], parts["first_facings"][: len(first)] = len(first), first
    kinds = named.kinds_in_view(file)
    for seat, agent in enumerate(game.agents):
        for when, letter in enumerate(
            [agent.start, (file.zap and file.zap.sends_to) or agent.start]
        ):
            cells = game.layout.cells_of(letter)
            parts["start_count"][when, seat] = len(cells)
            parts["starts"][when, seat, : len(cells)] = cells
        for kind, name in named.names_in_view(file, seat).items():
            parts["shown_as"][seat, kind] = kinds.index(name)
    _compile_geometry(parts, game)
    _compile_growth(parts, game)
    if file.simultaneous:
        _compile_events(parts, game)
    return compiled


def _compile_geometry(parts: Record, game: Game) -> None:
    width, height, area = game.layout.width, game.layout.height, len(game.layout.terrain)
    y, x = np.divmod(np.arange(area), width)

    def shifted(across: int, down: int, wraps: bool = False) -> Array:
        to_x, to_y = x + across, y + down
        if wraps:
            return to_y.clip(max=height - 1) % height * width + to_x.clip(max=width - 1) % width
        inside = (to_x >= 0) & (to_x < width) & (to_y >= 0) & (to_y < height)
        return np.where(inside, to_y * width + to_x, area)

    parts["ahead"], parts["stride"] = AHEAD, np.array(AHEAD) @ (1, width)
    parts["room"][:area] = np.transpose([y, width - 1 - x, height - 1 - y, x])
    parts["near"][:area] = np.transpose([shifted(*offset) for offset in NEAR])
    wraps = bool(game.file.facing and game.file.facing.beams_wrap)
    is_wall = np.array([*game.layout.terrain, WALL]) == WALL
    for facing, (across, down) in enumerate(AHEAD):
        first, second = shifted(across, down, wraps), shifted(2 * across, 2 * down, wraps)
        second = np.where(is_wall[first] | (second == first), area, second)
        sides = shifted(across - down, down + across), shifted(across + down, down - across)
        parts["beam"][:area, facing] = np.transpose([first, second, *sides])


def _compile_growth(parts: Record, game: Game) -> None:
    file, layout, river_size = game.file, game.layout, 0
    if river := file.river:
        cells = layout.cells_of((river.clean or "") + (river.dirty or ""))
        parts["river_count"], parts["river"][: len(cells)] = len(cells), cells
        parts["fouling"], parts["fouls_after"] = river.fouling, river.fouls_after
        river_size = len(cells) + len(layout.cells_of(river.always_clean or ""))
        parts["most_dirt"] = river_size * min(
            [i.stops_at_dirt or 1 for i in file.items.values()] or [1]
        )
    parts["mark_blocks"] = bool(file.zap and file.zap.blocks)
    for name, item in file.items.items():
        for kind in file.kinds_of(name) if item.growth else ():
            soil = layout.cells_of((item.letter or "") + item.soil)
            soil = soil or list(layout.free_floor(game.learner))
            crop, best = parts["crops"][parts["crop_count"]], max(item.growth)
            crop["kind"], crop["soil_count"], crop["soil"][: len(soil)] = kind, len(soil), soil
            crop["chance"] = np.pad(item.growth, (0, NEAR_CELLS + 1 - len(item.growth)), "edge")
            crop["best"], crop["gap"] = best, 1 / np.log1p(-max(best, 1e-300)) if best < 1 else 0
            crop["loss_by_dirt"] = (
                1 / (item.stops_at_dirt * river_size) if item.stops_at_dirt else 0
            )
            parts["needs_neighbours"][kind] = min(item.growth) < best
            parts["mark_blocks"][soil] = False
            parts["crop_count"] += 1


def _compile_events(parts: Record, game: Game) -> None:
    numbers = {event: number for number, event in enumerate(game.events[:-1])}
    parts["event_count"], parts["has_owners"] = len(numbers), bool(game.file.owned)
    parts["lost_event"] = numbers.get(named.owners_events(game.file.owned or "")[-1], ABSENT)
    has = {
        CLEANED: game.file.river,
        ZAPS: game.file.zap,
        ZAPPED: game.file.zap,
        COMPANY: game.has_company,
    }
    for name, part in has.items():
        parts[f"{name}_event"] = numbers[name] if part else ABSENT
    parts["on_entering"] = ABSENT
    for seat, agent in enumerate(game.agents):
        for kind, event in game.events_on_entering(seat).items():
            parts["on_entering"][seat, kind] = numbers.get(event, ABSENT)
        parts["pay"][seat, : len(numbers)] = [agent.rewards.get(event, 0) for event in numbers]
        parts["is_paid"][seat, : len(numbers)] = [event in agent.rewards for event in numbers]


def check_extras(compiled: Array, worlds: Array, cells: Array, parts: Array, extras: Array) -> None:
    """As `check_worlds`, and after it."""
    rules, parts = compiled[0], parts[0]
    places = np.sort(worlds["cell"][:, : rules["seats"]])
    dirty = cells[:, : rules["area"]] == DIRT
    in_river = dirty[:, parts["river"][: parts["river_count"]]].sum(1)
    refuse(
        {
            "turn": worlds["turn"] != 0,
            "agent": places[:, 1:] == places[:, :-1],
            "facing": extras["facing"] >= (len(FACINGS) if parts["has_facing"] else 1),
            "dirt": (extras["dirt"] != in_river) | (in_river != dirty.sum(1)),
        }
    )
