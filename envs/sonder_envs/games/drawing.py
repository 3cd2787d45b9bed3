"""Worlds and observations as RGB pictures, in MarlGrid's look."""

from functools import cache
from typing import TYPE_CHECKING

import numpy as np
from minigrid.utils import rendering

from sonder_envs.arrays import Array
from sonder_envs.games.game import Game
from sonder_envs.games.symbols import AGENT, BUTTON, DOOR, FLOOR, THING_COLOURS, WALL

if TYPE_CHECKING:
    from sonder_envs.games.engine import Engine

TILE = 32
SUPERSAMPLING = 2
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
}
SHAPES = {
    "cell": rendering.point_in_rect(0, 1, 0, 1),
    "floor": rendering.point_in_rect(0.04, 1, 0.04, 1),
    "agent": rendering.point_in_triangle((0.15, 0.88), (0.5, 0.12), (0.85, 0.88)),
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
    # The learner comes last, so that it shows on a shared cell.
    for seat in sorted(range(len(game.agents)), key=lambda seat: seat == game.learner):
        cell = world["cell"][seat]
        tiles[cell] = _painted(tiles[cell], "agent", game.colours[seat])
    return _picture(tiles.reshape(game.layout.height, -1, tile, tile, 3), world["status"])


def draw_view(game: Game, seat: int, cells: Array, status: float = 0, tile: int = TILE) -> Array:
    """What `seat` sees, from cell kinds [rows, columns] or their shares [rows, columns, kinds].

    The frame is as green as the status is near 1. A view does not tell other agents apart, so
    where there are several they are grey.
    """
    other = game.colours[1 - seat] if len(game.agents) == 2 else "grey"
    palette, cells = _palette(game, other, tile), np.asarray(cells)
    if cells.ndim == 2:
        tiles = palette[cells]
    else:
        tiles = np.tensordot(cells, palette, axes=1).round().clip(0, 255).astype(np.uint8)
    centre = (len(cells) // 2, cells.shape[1] // 2)
    tiles[centre] = _painted(tiles[centre], "agent", game.colours[seat])
    return _picture(tiles, status)


def draw_things(game: Game, tile: int = TILE) -> dict[str, Array]:
    """For a legend: a picture of each kind of item and terrain, by name."""
    tiles = _palette(game, "grey", tile)[game.file.first_thing :]
    return dict(zip(game.file.things, tiles, strict=True))


def legend(game: Game) -> str:
    """The same in words; nothing for a game without things."""
    marks = {"item": "diamonds", "terrain": "stripes"}
    said = [f"{name} as {colour} {marks[shape]}" for name, (shape, colour) in _looks(game).items()]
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
    return np.stack([fixed[kind] for kind in sorted(fixed)] + rest)


def _painted(tiles: Array, shape: str, colour: str) -> Array:
    cover = _cover(shape, tiles.shape[-2])
    return (tiles * (1 - cover) + cover * RGB[colour]).astype(np.uint8)


@cache
def _cover(shape: str, tile: int) -> Array:
    """How much of each pixel a shape covers."""
    fine = np.zeros((tile * SUPERSAMPLING, tile * SUPERSAMPLING, 3))
    return rendering.downsample(rendering.fill_coords(fine, SHAPES[shape], 1), SUPERSAMPLING)
