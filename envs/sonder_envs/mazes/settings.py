"""The `[maze]` table: where a maze comes from, its rules, and the checks that it can be solved."""

import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise
from pathlib import Path, PureWindowsPath
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from sonder_envs.errors import InputError, unknown
from sonder_envs.inputs import Settings, read_text
from sonder_envs.mazes.maze import Cell, Maze, drawing_of, parse_drawing
from sonder_envs.mazes.moving_ai import parse_map, parse_problems
from sonder_envs.mazes.routes import NO_ROUTE, goal_distances

BUILT_IN = Path(__file__).with_name("builtin")
MAX_STARTS = 256
MAX_TRIALS = 100_000

Trial = Annotated[int, Field(ge=-MAX_TRIALS, le=MAX_TRIALS)]
Reward = Annotated[float, Field(ge=-1e9, le=1e9)]


class DoorChange(Settings):
    """From trial `at` on, these doors are shut and all others are open."""

    at: Trial
    shut: tuple[str, ...]


class MazeSettings(Settings):
    file: str | None = Field(default=None, max_length=4096, pattern=r"^[^\x00]*$")
    map: str | None = None
    starts: tuple[Cell, ...] | None = None
    goals: tuple[Cell, ...] | None = None
    problems: int = Field(default=8, ge=1, le=MAX_STARTS)
    problem_goals: Literal["first", "all", "own"] = "first"
    doors: tuple[DoorChange, ...] = ()
    obstacles_per_trial: float = Field(default=0.0, ge=0, le=1e6)
    slip: float = Field(default=0.1, ge=0, le=0.5)
    max_steps: int = Field(default=1000, ge=1, le=10_000_000)
    goal_reward: Reward = 100.0
    step_reward: Reward = -1.0
    bump_reward: Reward = -5.0

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.file is None) == (self.map is None):
            raise ValueError("give either 'file' or 'map'")
        if any(first.at >= second.at for first, second in pairwise(self.doors)):
            raise ValueError("list the changes to doors in order of 'at', one to a trial")
        return self

    def shut_at(self, trial: int) -> tuple[str, ...]:
        return next((change.shut for change in reversed(self.doors) if change.at <= trial), ())

    def door_settings(self) -> list[tuple[str, ...]]:
        """The distinct sets of shut doors in the schedule; without one, none is shut."""
        return sorted({tuple(sorted(set(change.shut))) for change in self.doors} or {()})

    def layout(self, source: str = "maze.map") -> Maze:
        """The maze of settings that hold their own `map`, as `resolve_maze` returns them."""
        return self._with_places(parse_drawing(self.map or "", source))

    def _with_places(self, maze: Maze) -> Maze:
        return replace(
            maze,
            starts=maze.starts if self.starts is None else self.starts,
            goals=maze.goals if self.goals is None else tuple(dict.fromkeys(self.goals)),
        )


def built_in_mazes() -> list[str]:
    return sorted(path.stem for path in BUILT_IN.glob("*.txt"))


def resolve_maze(settings: MazeSettings, folder: Path, source: str) -> MazeSettings:
    """Reads and checks the maze. The result names no file, so it can travel or be saved."""
    if settings.file is None:
        maze = settings.layout(f"{source}: maze.map")
    else:
        path = _find(settings.file, folder)
        source = str(path) if path.parent != BUILT_IN else source
        maze = settings._with_places(_read(path, settings))
    _check_places(maze, source)
    _check_letters(maze, settings, source)
    _check_routes(maze, settings, source)
    # Goals go by their numbers, so one that is listed twice stays so.
    goals = settings.goals or maze.goals
    if settings.problem_goals == "own" and len(goals) != len(maze.starts):
        raise InputError(
            f'{source}: problem_goals = "own" needs a goal for each of the {len(maze.starts)} '
            f"starts, and the maze has {len(goals)}"
        )
    drawing = drawing_of(maze.symbols())
    return settings.model_copy(
        update={"file": None, "map": drawing, "starts": maze.starts, "goals": goals}
    )


def check_own_goals(settings: MazeSettings, goals: Iterable[int], source: str) -> None:
    """An agent that heads for one goal of a resolved maze is still tested from every start."""
    maze = settings.layout()
    for goal in goals:
        _check_routes(maze, settings, source, settings.goals and settings.goals[goal : goal + 1])


def _find(name: str, folder: Path) -> Path:
    if name in built_in_mazes():
        return BUILT_IN / f"{name}.txt"
    path = Path(name).expanduser() if name.startswith("~/") else folder / name
    if re.fullmatch(r"[\w-]{1,60}", name) and not path.exists():
        raise unknown("maze", name, built_in_mazes())
    return path


def _read(path: Path, settings: MazeSettings) -> Maze:
    if path.suffix.lower() == ".scen":
        return _read_problems(path, settings)
    parse = parse_map if path.suffix.lower() == ".map" else parse_drawing
    return parse(read_text(path), str(path))


def _read_problems(path: Path, settings: MazeSettings) -> Maze:
    problems = parse_problems(read_text(path), str(path))
    if "problems" in settings.model_fields_set and settings.problems > len(problems):
        raise InputError(f"{path} has {len(problems)} problems, not {settings.problems}")
    problems = problems[: settings.problems]
    # The benchmarks name a map by its place in their own archive; ours lies beside the file.
    map_path = path.parent / PureWindowsPath(problems[0].map_name).name
    maze = parse_map(read_text(map_path), str(map_path))
    for problem in problems:
        place = f"{path}: line {problem.line}"
        if (problem.map_name, problem.shape) != (problems[0].map_name, maze.walls.shape):
            raise InputError(f"{place} is for another map, or another size, than {map_path}")
        _check_cell(maze, "start", problem.start, place)
        _check_cell(maze, "goal", problem.goal, place)
    goals = [problem.goal for problem in problems]
    kept = {"first": goals[:1], "all": [*dict.fromkeys(goals)], "own": goals}
    starts = tuple(problem.start for problem in problems)
    return replace(maze, starts=starts, goals=tuple(kept[settings.problem_goals]))


def _check_places(maze: Maze, source: str) -> None:
    for kind, cells in (("start", maze.starts), ("goal", maze.goals)):
        if not cells:
            raise InputError(
                f"{source}: the maze has no {kind}; draw one as {kind[0].upper()}, list it in "
                f"maze.{kind}s, or give a .scen file in place of a .map"
            )
        for cell in cells:
            _check_cell(maze, kind, cell, source)
    if len(maze.starts) > MAX_STARTS:
        raise InputError(f"{source}: {len(maze.starts)} starts are over the limit of {MAX_STARTS}")
    places = {*maze.starts, *maze.goals}
    for door, cells in maze.doors.items():
        if taken := places.intersection(cells):
            raise InputError(f"{source}: {_name(min(taken))} is door {door!r}: no start or goal")


def _check_letters(maze: Maze, settings: MazeSettings, source: str) -> None:
    """A door that is never shut is floor. On many cells, its letter was likely meant for walls."""
    if not settings.doors and "doors" in settings.model_fields_set:
        return
    named = {door for change in settings.doors for door in change.shut}
    widest = max(1, maze.walls.sum()) if settings.doors else 1
    for letter, cells in maze.doors.items():
        if letter not in named and len(cells) > widest:
            raise InputError(
                f"{source}: {letter!r} at {_name(cells[0])} is a door, and maze.doors never shuts "
                "it; draw walls as #, or set maze.doors = [] to leave every door open"
            )


def _check_cell(maze: Maze, kind: str, cell: Cell, source: str) -> None:
    rows, columns = maze.walls.shape
    if not (0 <= cell[0] < rows and 0 <= cell[1] < columns):
        raise InputError(
            f"{source}: the {kind} at {_name(cell)} is outside the maze, which has "
            f"{rows} rows and {columns} columns"
        )
    if maze.walls[cell]:
        raise InputError(f"{source}: the {kind} at {_name(cell)} is in a wall")


def _check_routes(
    maze: Maze, settings: MazeSettings, source: str, goals: tuple[Cell, ...] | None = None
) -> None:
    goals = tuple(dict.fromkeys(goals or maze.goals))
    for shut in settings.door_settings():
        for door in shut:
            if door not in maze.doors:
                known = ", ".join(maze.doors) or "none"
                raise InputError(f"{source}: maze.doors: no door {door!r}; the maze has {known}")
        distance = goal_distances(maze.neighbours, maze.states_of(goals), maze.behind_doors(shut))
        when = f" while {', '.join(shut)} {'is' if len(shut) == 1 else 'are'} shut" if shut else ""
        for start in maze.starts:
            steps = distance[maze.state_at[start]]
            if steps == NO_ROUTE:
                goal = f"the goal at {_name(goals[0])}" if len(goals) == 1 else "a goal"
                raise InputError(
                    f"{source}: {goal} cannot be reached from the start at {_name(start)}{when}"
                )
            if steps > settings.max_steps:
                raise InputError(
                    f"{source}: the start at {_name(start)} is {steps} steps from a goal{when}, "
                    f"and a trial ends after {settings.max_steps}; raise maze.max_steps"
                )


def _name(cell: Cell) -> str:
    return f"row {cell[0]}, column {cell[1]}"
