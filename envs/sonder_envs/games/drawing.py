"""Worlds and observations as RGB pictures, in MarlGrid's look."""

from functools import cache
from typing import TYPE_CHECKING

import numpy as np
from minigrid.utils import rendering

from sonder_envs.arrays import Array
from sonder_envs.games import parts
from sonder_envs.games.game import Game
from sonder_envs.games.symbols import (
    AGENT,
    BEAM,
    BUTTON,
    DIRT,
    DOOR,
    FLOOR,
    MAX_KINDS,
    THING_COLOURS,
    WALL,
    WATER,
)

if TYPE_CHECKING:
    from sonder_envs.games.engine import Engine

TILE = 32
SUPERSAMPLING = 2
BEAM_OPACITY = 0.7
RGB = {
    "red": (255, 0, 0),
    "yellow": (255, 255, 0),
    "blue": (50, 100, 255),
    "purple": (150, 70, 230),
    "orange": (255, 150, 0),
    "cyan": (0, 255, 255),
    "pink": (255, 120, 200),
    "white": (255, 255, 255),
    "green": (0, 255, 0),
    "olive": (160, 170, 40),
    "magenta": (220, 0, 160),
    "peach": (255, 200, 160),
    "sand": (210, 190, 130),
    "teal": (0, 140, 150),
    "brown": (150, 80, 30),
    "grey": (140, 140, 140),
    "black": (0, 0, 0),
    "lines": (45, 45, 45),
    "wall": (74, 65, 42),
    "wood": (170, 110, 50),
    "water": (15, 50, 100),
    "dirt": (140, 105, 55),
    "zap": (255, 235, 80),
    "clean": (190, 240, 255),
}
SHAPES = {
    "cell": rendering.point_in_rect(0, 1, 0, 1),
    "floor": rendering.point_in_rect(0.04, 1, 0.04, 1),
    "agent": rendering.point_in_triangle((0.15, 0.88), (0.5, 0.12), (0.85, 0.88)),
    # It points north, and its notch tells the tip from the other corners.
    "arrow": lambda x, y: 0.06 + 2.1 * abs(x - 0.5) < y < 0.7 + 0.6 * abs(x - 0.5),
    "cross": lambda x, y: abs(abs(x - 0.5) - abs(y - 0.5)) < 0.08,
    "blot": rendering.point_in_circle(0.5, 0.5, 0.42),
    "pellet": rendering.point_in_circle(0.52, 0.52, 0.2),
    "button": rendering.point_in_rect(0.2, 0.84, 0.2, 0.84),
    "hollow": rendering.point_in_rect(0.28, 0.76, 0.28, 0.76),
    "handle": rendering.point_in_circle(0.75, 0.52, 0.08),
    "item": lambda x, y: abs(x - 0.52) + abs(y - 0.52) < 0.32,
    # Stripes tell terrain from a wall, and let an agent of any colour show on it.
    "terrain": lambda x, y: min(x, y) > 0.04 and (x + y) % 0.25 < 0.125,
}


def draw_world(engine: "Engine", index: int = 0, tile: int = TILE) -> Array:
    """One world of an engine. A green frame is status 1, and a hollow button a used one."""
    game, world = engine.game, engine.worlds[index]
    cells = engine.cells[index, : len(game.layout.terrain)]
    tiles = _palette(game, "grey", tile)[cells]
    if world["button_used"]:
        tiles[cells == BUTTON] = _painted(tiles[cells == BUTTON], "hollow", "black")
    if game.file.facing:
        tiles[cells == BEAM] = _palette(game, "grey", tile)[FLOOR]
        _draw_facing(tiles, engine, index)
    else:
        # The learner comes last, so that it shows on a shared cell.
        for seat in sorted(range(len(game.agents)), key=lambda seat: seat == game.learner):
            cell = world["cell"][seat]
            tiles[cell] = _painted(tiles[cell], "agent", game.colours[seat])
    return _picture(tiles.reshape(game.layout.height, -1, tile, tile, 3), world["status"])


def _draw_facing(tiles: Array, engine: "Engine", index: int) -> None:
    """The last round's beams, and over them each agent as an arrow; crossed out if it was hit."""
    game, extra, places = engine.game, engine.extras[index], engine.worlds["cell"][index]
    for seat in range(len(game.agents)):
        if (action := game.actions[extra["action"][seat]]) in ("zap", "clean"):
            lit = engine.parts["beam"][0, places[seat], extra["facing"][seat]]
            lit = lit[lit < len(tiles)]
            tiles[lit] = _painted(tiles[lit], "floor", action, opacity=BEAM_OPACITY)
    for seat, colour in enumerate(game.colours):
        cell = places[seat]
        tiles[cell] = _painted(tiles[cell], "arrow", colour, turns=int(extra["facing"][seat]))
        if extra["zapped"][seat]:
            tiles[cell] = _painted(tiles[cell], "cross", "white")


def draw_view(game: Game, seat: int, cells: Array, status: float = 0, tile: int = TILE) -> Array:
    """What `seat` sees, from cell kinds [rows, columns] or their shares [rows, columns, kinds].

    The frame is as green as the status is near 1. A view does not tell other agents apart, so
    where there are several they are grey. Nor does it show which way they face.
    """
    other = game.colours[1 - seat] if len(game.agents) == 2 else "grey"
    palette, cells = _palette(game, other, tile).copy(), np.asarray(cells)
    if game.file.simultaneous:
        kinds = {name: kind for kind, name in parts.names_in_view(game.file, seat).items()}
        if game.file.facing:
            palette[AGENT] = _painted(palette[FLOOR], "button", other)
        if game.file.owned:
            palette[kinds[f"another's {game.file.owned}"]] = _painted(
                palette[FLOOR], "pellet", other
            )
        palette = palette[[kinds[name] for name in parts.kinds_in_view(game.file)]]
    if cells.ndim == 2:
        tiles = palette[cells]
    else:
        tiles = (
            np.tensordot(cells, palette[: cells.shape[2]], axes=1)
            .round()
            .clip(0, 255)
            .astype(np.uint8)
        )
    own = (parts.rows_ahead(game.file), cells.shape[1] // 2)
    tiles[own] = _painted(tiles[own], "arrow" if game.file.facing else "agent", game.colours[seat])
    return _picture(tiles, status)


def draw_things(game: Game, tile: int = TILE) -> dict[str, Array]:
    """For a legend: a picture of each kind of item and terrain, by name."""
    file, palette = game.file, _palette(game, "grey", tile)
    things = {name: palette[file.kinds_of(name)[0]] for name in file.things if name != file.owned}
    for colour, kind in zip(
        game.colours, file.kinds_of(file.owned) if file.owned else (), strict=False
    ):
        things[f"{colour}'s {file.owned}"] = palette[kind]
    return things | ({"water": palette[WATER], "dirt": palette[DIRT]} if file.river else {})


def legend(game: Game) -> str:
    """The same in words; nothing for a game without things."""
    marks = {"item": "diamonds", "terrain": "stripes"}
    file, looks = game.file, _looks(game).items()
    said = [f"{n} as {colour} {marks[shape]}" for n, (shape, colour) in looks if n != file.owned]
    said += [f"each {file.owned} as a circle in its owner's colour"] * bool(file.owned)
    said += ["water in blue, dirt in brown, the cleaning beam in pale blue"] * bool(file.river)
    said += ["a zap in yellow"] * bool(file.zap)
    return f"Pictures show {', '.join(said)}." if said else ""


def _looks(game: Game) -> dict[str, tuple[str, str]]:
    """Each thing's shape and colour. One without a colour takes a free one, the agents' last."""
    things, looks = game.file.things, {}
    chosen = {thing.colour for thing in things.values()}
    free = [colour for colour in THING_COLOURS if colour not in chosen]
    for name, thing in things.items():
        shape, order = ("item", free) if name in game.file.items else ("terrain", free[::-1])
        if (colour := thing.colour) is None:
            free.remove(colour := min(order, key=game.colours.__contains__))
        looks[name] = shape, colour
    return looks


def _palette(game: Game, other: str, tile: int) -> Array:
    pellets = (("pellet", colour) for colour in game.colours)
    return _tiles((*pellets, *_looks(game).values()), other, tile)


def _picture(tiles: Array, status: float) -> Array:
    rows, columns, tile = tiles.shape[:3]
    picture = tiles.swapaxes(1, 2).reshape(rows * tile, columns * tile, 3)
    if share := min(max(float(status), 0), 1):
        edge = max(tile // 10, 1)
        sides = picture[edge:-edge]
        for strip in (picture[:edge], picture[-edge:], sides[:, :edge], sides[:, -edge:]):
            strip[:] = strip * (1 - share) + np.multiply(RGB["green"], share)
    return picture


@cache
def _tiles(looks: tuple[tuple[str, str], ...], other: str, tile: int) -> Array:
    """A tile for each cell kind: [kinds, tile, tile, 3]. `looks` has the shape and the colour of
    each kind from the pellets on."""
    floor = _painted(np.full((tile, tile, 3), RGB["lines"], np.uint8), "floor", "black")
    fixed = {
        FLOOR: floor,
        WALL: _painted(floor, "cell", "wall"),
        AGENT: _painted(floor, "agent", other),
        BUTTON: _painted(floor, "button", "green"),
        DOOR: _painted(_painted(floor, "floor", "wood"), "handle", "black"),
    }
    rest = [_painted(floor, shape, colour) for shape, colour in looks]
    tiles = np.stack([fixed[kind] for kind in sorted(fixed)] + rest)
    tiles = np.pad(tiles, [(0, MAX_KINDS - len(tiles)), *[(0, 0)] * 3])
    tiles[WATER] = _painted(floor, "floor", "water")
    tiles[DIRT] = _painted(tiles[WATER], "blot", "dirt")
    tiles[BEAM] = _painted(floor, "floor", "zap", opacity=BEAM_OPACITY)
    return tiles


def _painted(tiles: Array, shape: str, colour: str, turns: int = 0, opacity: float = 1) -> Array:
    """`turns` are quarters, clockwise."""
    cover = np.rot90(_cover(shape, tiles.shape[-2]), -turns) * opacity
    return (tiles * (1 - cover) + cover * RGB[colour]).astype(np.uint8)


@cache
def _cover(shape: str, tile: int) -> Array:
    """How much of each pixel a shape covers."""
    fine = np.zeros((tile * SUPERSAMPLING, tile * SUPERSAMPLING, 3))
    return rendering.downsample(rendering.fill_coords(fine, SHAPES[shape], 1), SUPERSAMPLING)
