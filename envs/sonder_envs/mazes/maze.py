"""A maze's layout, and the drawing that describes it."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from sonder_envs.errors import InputError
from sonder_envs.inputs import grid_rows

MAX_SIDE = 1024
ACTIONS = ("up", "right", "down", "left")
OFFSETS = ((-1, 0), (0, 1), (1, 0), (0, -1))

Cell = tuple[int, int]
"""A row and a column, counted from 0 at the top left."""


@dataclass(frozen=True, eq=False)
class Maze:
    """The states are the cells that are not walls, numbered in reading order."""

    walls: np.ndarray
    starts: tuple[Cell, ...] = ()
    goals: tuple[Cell, ...] = ()
    doors: Mapping[str, tuple[Cell, ...]] = field(default_factory=dict)

    @cached_property
    def cells(self) -> np.ndarray:
        """Each state's cell: (states, 2)."""
        return np.argwhere(~self.walls)

    @property
    def states(self) -> int:
        return len(self.cells)

    @cached_property
    def state_at(self) -> np.ndarray:
        """Each cell's state, or -1 for a wall: (rows, columns)."""
        numbers = np.full(self.walls.shape, -1, np.int32)
        numbers[~self.walls] = np.arange(self.states)
        return numbers

    @cached_property
    def neighbours(self) -> np.ndarray:
        """The state in each direction, or the state itself at a wall or an edge: (states, 4)."""
        padded = np.pad(self.state_at, 1, constant_values=-1)
        rows, columns = self.cells.T + 1
        beside = np.stack([padded[rows + down, columns + right] for down, right in OFFSETS], 1)
        return np.where(beside < 0, np.arange(self.states)[:, None], beside).astype(np.uint32)

    def states_of(self, cells: Iterable[Cell]) -> np.ndarray:
        return np.array([self.state_at[cell] for cell in cells], np.int32)

    def behind_doors(self, shut: Iterable[str]) -> np.ndarray:
        """Which states these doors block: (states,)."""
        blocked = np.zeros(self.states, bool)
        for door in shut:
            blocked[self.states_of(self.doors[door])] = True
        return blocked

    def symbols(self) -> np.ndarray:
        """The drawing, one character to a cell: (rows, columns)."""
        symbols = np.where(self.walls, "#", ".")
        for symbol, cells in {**self.doors, "S": self.starts, "G": self.goals}.items():
            for cell in cells:
                symbols[cell] = symbol
        return symbols


def drawing_of(symbols: np.ndarray) -> str:
    return "\n".join(map("".join, symbols.tolist())) + "\n"


def parse_drawing(text: str, source: str) -> Maze:
    """`#` is a wall, `.` floor, `S` a start, `G` a goal, and a small letter a door."""
    legend = "use # . S G, and a to z for doors"
    symbols = symbol_grid(grid_rows(text), "#.SGa-z", legend, source)

    def cells(symbol: str) -> tuple[Cell, ...]:
        return tuple((row, column) for row, column in np.argwhere(symbols == symbol).tolist())

    doors = {door: cells(door) for door in sorted(set(text)) if "a" <= door <= "z"}
    return Maze(symbols == "#", cells("S"), cells("G"), doors)


def symbol_grid(rows: list[tuple[int, str]], allowed: str, legend: str, source: str) -> np.ndarray:
    """Numbered lines as a rectangle of characters, each within the regex class `allowed`."""
    if not rows:
        raise InputError(f"{source}: the map is empty")
    widths = [len(row) for _, row in rows]
    if max(len(rows), *widths) > MAX_SIDE:
        raise InputError(
            f"{source}: {len(rows)} rows of {max(widths)} cells are over the limit of "
            f"{MAX_SIDE} by {MAX_SIDE}"
        )
    # The commonest width is the intended one, even when the first row is the faulty one.
    width = max(dict.fromkeys(widths), key=widths.count)
    for number, row in rows:
        if stray := re.search(f"[^{allowed}]", row):
            raise InputError(
                f"{source}: line {number}, character {stray.start() + 1}: "
                f"unknown symbol {stray[0]!r}; {legend}"
            )
        if len(row) != width:
            raise InputError(f"{source}: line {number} has {len(row)} cells, not {width}")
    return np.array([row for _, row in rows]).view("U1").reshape(len(rows), width)
