"""The `.map` and `.scen` files of the Moving AI pathfinding benchmarks."""

import re
from typing import NamedTuple

import numpy as np

from sonder_envs.errors import InputError
from sonder_envs.inputs import grid_rows
from sonder_envs.mazes.maze import Cell, Maze, symbol_grid

# In these files G and S are kinds of ground, not a goal and a start.
PASSABLE = ".GS"
IMPASSABLE = "@OTW"

HEADER = {
    "type NAME": r"type\s+\S+",
    "height NUMBER": r"height\s+([0-9]{1,9})",
    "width NUMBER": r"width\s+([0-9]{1,9})",
    "map": r"map",
}
PROBLEM = re.compile(r"[0-9]+\s+([^\s\0][^\0]{0,255}?)" + r"\s+([0-9]{1,9})" * 6 + r"\s+[0-9.e+]+")


class Problem(NamedTuple):
    line: int
    map_name: str
    shape: tuple[int, int]
    start: Cell
    goal: Cell


def parse_map(text: str, source: str) -> Maze:
    lines = grid_rows(text)
    sizes: list[int] = []
    for index, (expected, pattern) in enumerate(HEADER.items()):
        if index == len(lines):
            raise InputError(f"{source}: the file ends before the header line {expected!r}")
        number, line = lines[index]
        if not (found := re.fullmatch(pattern, line, re.IGNORECASE)):
            raise InputError(f"{source}: line {number} should be {expected!r}, not {line!r:.40}")
        sizes += map(int, found.groups())
    height, width = sizes
    rows = lines[len(HEADER) :]
    if len(rows) != height:
        raise InputError(
            f"{source}: the map ends at line {lines[-1][0]} with {len(rows)} rows, "
            f"and its header says {height}"
        )
    for number, row in rows:
        if len(row) != width:
            raise InputError(
                f"{source}: line {number} has {len(row)} cells, and the header says {width}"
            )
    allowed = PASSABLE + IMPASSABLE
    symbols = symbol_grid(rows, allowed, f"use {' '.join(allowed)}", source)
    return Maze(np.isin(symbols, list(IMPASSABLE)))


def parse_problems(text: str, source: str) -> list[Problem]:
    lines = grid_rows(text)
    if not lines or not re.fullmatch(r"version\s+1(\.0)?", lines[0][1], re.IGNORECASE):
        raise InputError(f"{source}: line {lines[0][0] if lines else 1} should be 'version 1'")
    problems = []
    for number, line in lines[1:]:
        if not (found := PROBLEM.fullmatch(" ".join(line.split()))):
            raise InputError(
                f"{source}: line {number} should hold bucket, map, width, height, start x, "
                "start y, goal x, goal y and length"
            )
        width, height, start_x, start_y, goal_x, goal_y = map(int, found.groups()[1:])
        problems.append(
            Problem(number, found[1], (height, width), (start_y, start_x), (goal_y, goal_x))
        )
    if not problems:
        raise InputError(f"{source}: no problem follows line {lines[0][0]}")
    return problems
