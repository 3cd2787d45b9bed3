"""Mazes as Gymnasium and PettingZoo environments, on the rules that the learning kernel uses."""

import os
from pathlib import Path
from typing import Any, ClassVar

import gymnasium
import numpy as np
from gymnasium.spaces import Discrete
from gymnasium.utils import seeding
from pettingzoo import ParallelEnv

from sonder_envs.errors import InputError, unknown
from sonder_envs.inputs import validate
from sonder_envs.mazes.maze import drawing_of
from sonder_envs.mazes.rules import DIRECTIONS, arrive, move
from sonder_envs.mazes.settings import MazeSettings, resolve_maze
from sonder_envs.mazes.world import World

RENDER_MODES = ["ansi", "rgb_array"]
CELL_PIXELS = 8
COLOURS = {
    "#": (60, 66, 77),
    ".": (255, 255, 255),
    "S": (213, 94, 0),
    "G": (0, 114, 178),
    "@": (0, 158, 115),
    "X": (150, 120, 90),
}


class _Trials:
    """A world and its clock. Each reset begins the next trial, and a seed sets the clock back."""

    def __init__(self, maze: str | os.PathLike[str], mode: str | None, settings: Any) -> None:
        if mode not in (None, *RENDER_MODES):
            raise unknown("render mode", str(mode), RENDER_MODES)
        given = validate(MazeSettings, {"file": os.fspath(maze), **settings}, "")
        if given.problem_goals == "own":
            raise InputError("a goal for each agent needs a scenario; give this one its `goals`")
        self.world = World(resolve_maze(given, Path(), os.fspath(maze)))
        self.mode = mode
        self.seed: int | None = None

    def begin(self, random: np.random.Generator, seeded: bool) -> None:
        if seeded or self.seed is None:
            self.seed, self.trial, self.horizon = int(random.integers(2**62)), -1, 0
        self.trial += 1
        self.steps = 0
        if self.trial >= self.horizon:
            self.horizon = 2 * self.horizon + 128
            self.obstacles = self.world.obstacles([self.seed], range(self.horizon))
        self.blocked_from = self.world.blocked_from(self.obstacles, self.trial)[0]

    def require_begun(self) -> None:
        if self.seed is None:
            raise InputError("no trial is running: call reset() first")

    def tick(self, *actions: Any) -> None:
        """Counts a step, unless it is refused."""
        self.require_begun()
        for action in actions:
            if getattr(action, "ndim", 0) or action not in range(DIRECTIONS):
                raise InputError(f"an action is 0 to 3 (up, right, down, left), not {action!r}")
        self.steps += 1

    def act(self, state: int, action: int, luck: float) -> tuple[int, float, bool, bool]:
        rules = self.world.rules
        if rules.is_goal[state]:
            return state, 0.0, True, False
        # As plain Python: for one move, passing the rules to Numba takes longer than the move.
        outcome = move.py_func(rules, self.blocked_from, self.trial, state, int(action), luck)
        state, reward, done = arrive.py_func(rules, state, outcome)
        return int(state), reward, done, not done and self.steps >= rules.max_steps

    def render(self, states: list[int]) -> str | np.ndarray | None:
        if self.mode is None:
            return None
        self.require_begun()
        maze = self.world.maze
        symbols = maze.symbols()
        symbols[tuple(maze.cells[self.blocked_from <= self.trial].T)] = "X"
        symbols[tuple(maze.cells[states].T)] = "@"
        if self.mode == "ansi":
            return drawing_of(symbols)
        image = np.full((*symbols.shape, 3), COLOURS["."], np.uint8)
        for symbol, colour in COLOURS.items():
            image[symbols == symbol] = colour
        return image.repeat(CELL_PIXELS, axis=0).repeat(CELL_PIXELS, axis=1)


class MazeEnv(gymnasium.Env):
    """One agent in a maze: a built-in name or a file, with the keys of a scenario's `[maze]`.

    It observes its state's number, and acts up, right, down or left. `options={"start": i}` picks
    a start; otherwise one is drawn. An episode is a trial, and the first is trial 0.
    """

    metadata: dict[str, Any] = {"render_modes": RENDER_MODES, "render_fps": 10}  # noqa: RUF012

    def __init__(
        self, maze: str | os.PathLike[str], render_mode: str | None = None, **settings: Any
    ) -> None:
        self._trials = _Trials(maze, render_mode, settings)
        self.maze = self._trials.world.maze
        self.render_mode = render_mode
        self.observation_space = Discrete(self.maze.states)
        self.action_space = Discrete(DIRECTIONS)
        self._state = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self._trials.begin(self.np_random, seed is not None)
        starts = self._trials.world.starts
        start = (options or {}).get("start", self.np_random.integers(len(starts)))
        if start not in range(len(starts)):
            raise InputError(f"no start {start!r}; this maze has starts 0 to {len(starts) - 1}")
        self._state = int(starts[start])
        return self._state, {"trial": self._trials.trial}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        self._trials.tick(action)
        result = self._trials.act(self._state, action, self.np_random.random())
        self._state = result[0]
        return *result, {}

    def render(self) -> Any:
        return self._trials.render([self._state])


class MazeParallelEnv(ParallelEnv):
    """Several agents in one maze. They meet the same doors and obstacles, and never each other.

    Agents take the starts in turn, and by default there is one to each start.
    """

    metadata: ClassVar[dict[str, Any]] = {"name": "sonder_maze_v0", "render_modes": RENDER_MODES}

    def __init__(
        self,
        maze: str | os.PathLike[str],
        agents: int | None = None,
        render_mode: str | None = None,
        **settings: Any,
    ) -> None:
        self._trials = _Trials(maze, render_mode, settings)
        self.maze = self._trials.world.maze
        self.render_mode = render_mode
        if agents is not None and agents < 1:
            raise InputError(f"agents must be at least 1, not {agents}")
        count = agents or len(self.maze.starts)
        self.possible_agents = [f"agent_{index}" for index in range(count)]
        self.observation_spaces: dict[str, Discrete] = {
            a: Discrete(self.maze.states) for a in self.possible_agents
        }
        self.action_spaces: dict[str, Discrete] = {
            agent: Discrete(DIRECTIONS) for agent in self.possible_agents
        }
        self._random, _ = seeding.np_random()
        self.agents: list[str] = []
        self._states: dict[str, int] = {}

    def observation_space(self, agent: str) -> Discrete:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Discrete:
        return self.action_spaces[agent]

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        if seed is not None:
            self._random, _ = seeding.np_random(seed)
        self._trials.begin(self._random, seed is not None)
        self.agents = list(self.possible_agents)
        starts = np.resize(self._trials.world.starts, len(self.agents)).tolist()
        self._states = dict(zip(self.agents, starts, strict=True))
        return self._observe(), {agent: {"trial": self._trials.trial} for agent in self.agents}

    def step(self, actions: dict[str, int]) -> tuple[dict[str, Any], ...]:
        if missing := [agent for agent in self.agents if agent not in actions]:
            raise InputError(f"the actions have none for {missing[0]!r}")
        self._trials.tick(*(actions[agent] for agent in self.agents))
        rewards, done, cut_short = {}, {}, {}
        for agent in self.agents:
            result = self._trials.act(self._states[agent], actions[agent], self._random.random())
            self._states[agent], rewards[agent], done[agent], cut_short[agent] = result
        observations = self._observe()
        self.agents = [agent for agent in self.agents if not (done[agent] or cut_short[agent])]
        return observations, rewards, done, cut_short, {agent: {} for agent in observations}

    def render(self) -> str | np.ndarray | None:
        return self._trials.render(list(self._states.values()))

    def _observe(self) -> dict[str, np.ndarray]:
        return {agent: np.array(self._states[agent], np.int64) for agent in self.agents}
