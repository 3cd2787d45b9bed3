"""A maze through time: what blocks each state in each trial, and the best that can be done."""

from collections.abc import Iterable, Sequence

import numpy as np

from sonder_envs.mazes.obstacles import NEVER, place_obstacles
from sonder_envs.mazes.optimum import least_expected_steps
from sonder_envs.mazes.rules import Rules
from sonder_envs.mazes.settings import MazeSettings

ALWAYS = np.iinfo(np.int32).min


class World:
    def __init__(self, settings: MazeSettings) -> None:
        """`settings` come from `resolve_maze`. A `goal` below is a number in their `goals`."""
        self.settings = settings
        self.maze = maze = settings.layout()
        self.starts = maze.states_of(maze.starts)
        self.goals = maze.states_of(maze.goals)
        is_goal = np.zeros(maze.states, bool)
        is_goal[self.goals] = True
        self.rules = Rules(
            maze.neighbours,
            is_goal,
            settings.slip,
            settings.max_steps,
            settings.goal_reward,
            settings.step_reward,
            settings.bump_reward,
        )

    def rules_for(self, goal: int | None) -> Rules:
        """For an agent that walks over every goal but one. With None, any goal will do."""
        if goal is None:
            return self.rules
        is_goal = np.zeros_like(self.rules.is_goal)
        is_goal[self._states_of([goal])] = True
        return self.rules._replace(is_goal=is_goal)

    def obstacles(
        self, seeds: Sequence[int], trials: range, own_goals: Iterable[int] = ()
    ) -> np.ndarray:
        """The trial from which an obstacle blocks each state: (seeds, states).

        Without obstacles, a single row stands for every seed.
        """
        maze, rate = self.maze, self.settings.obstacles_per_trial
        if rate == 0:
            return np.full((1, maze.states), NEVER, np.int32)
        kept_clear = maze.behind_doors(maze.doors) | self.rules.is_goal
        kept_clear[self.starts] = True
        doors = np.array([maze.behind_doors(shut) for shut in self.settings.door_settings()])
        places = (self.starts, self.goals, self._states_of(own_goals))
        layout = (maze.neighbours, *places, np.flatnonzero(~kept_clear), doors)
        span = (trials.start, trials.stop)
        return np.array([place_obstacles(*layout, rate, span, seed) for seed in seeds])

    def blocked_from(self, obstacles: np.ndarray, trial: int) -> np.ndarray:
        """`obstacles` and the doors that are shut at `trial`; it holds until a door moves."""
        shut = self.settings.shut_at(trial)
        return np.where(self.maze.behind_doors(shut), ALWAYS, obstacles) if shut else obstacles

    def optimal_steps(
        self, obstacles: np.ndarray, trials: range, goal: int | None = None
    ) -> np.ndarray:
        """Each trial's optimum in the maze as it then stands: (obstacles' rows, starts, trials)."""
        optimum = np.empty((len(obstacles), len(self.starts), len(trials)))
        goals = self.goals if goal is None else self._states_of([goal])
        doors_move = {trials.start, *(change.at for change in self.settings.doors)}
        for index, trial in enumerate(trials):
            optimum[:, :, index] = optimum[:, :, index - 1]
            blocked_from = self.blocked_from(obstacles, trial)
            for row in np.flatnonzero((obstacles == trial).any(axis=1) | (trial in doors_move)):
                steps = least_expected_steps(self.rules, goals, blocked_from[row], trial)
                optimum[row, :, index] = steps[self.starts]
        return optimum

    def _states_of(self, goals: Iterable[int]) -> np.ndarray:
        return self.maze.states_of((self.settings.goals or ())[goal] for goal in goals)
