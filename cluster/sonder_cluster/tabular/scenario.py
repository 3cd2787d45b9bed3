"""A scenario: the maze, the agents and their schedules, and how they learn, share and are tested.

Time is counted in trials, on one clock. Training ends at trial 0, where the test begins.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import Field, JsonValue, NonNegativeInt, field_validator, model_validator

from sonder_envs.inputs import Settings
from sonder_envs.mazes.maze import MAX_SIDE, Maze
from sonder_envs.mazes.settings import MAX_TRIALS, MazeSettings
from sonder_policies.tabular.settings import FaultKind, Learning, Sharing

MAX_AGENTS = 256
AGENTS_IF_UNLISTED = 3


def _unless_given(**limits: Any) -> Any:
    """A stored config leaves it out, since a sweep knows its trials by a hash of their configs."""
    return Field(default=None, exclude_if=lambda value: value is None, **limits)


class Zone(Settings):
    """A rectangle of rows and columns, first and last included; by default, all of them."""

    rows: tuple[NonNegativeInt, NonNegativeInt] = (0, MAX_SIDE)
    columns: tuple[NonNegativeInt, NonNegativeInt] = (0, MAX_SIDE)

    @property
    def cells(self) -> tuple[slice, slice]:
        return slice(self.rows[0], self.rows[1] + 1), slice(self.columns[0], self.columns[1] + 1)


class Schedule(Settings):
    """`count` agents that train for `trials` trials, ending just before trial `until`."""

    count: int = Field(default=1, ge=1, le=MAX_AGENTS)
    trials: int | None = Field(default=None, ge=0, le=MAX_TRIALS)
    until: int = Field(default=0, ge=-MAX_TRIALS, le=0)
    fault: FaultKind | None = _unless_given()


class AgentSchedule(Schedule):
    start: int | None = Field(default=None, ge=0)
    goal: int | None = _unless_given(ge=0)
    fault_zone: Zone | None = _unless_given()

    @model_validator(mode="after")
    def _zone_has_a_fault(self) -> Self:
        if self.fault_zone and not self.fault:
            raise ValueError("a fault_zone needs a fault: controls, sensor or reports")
        return self


class GymSchedule(Schedule):
    arguments: dict[str, JsonValue] = Field(default_factory=dict)


class Trainee(NamedTuple):
    trials: range
    listed: Any  # its entry in the scenario's `agents`
    start: int = 0
    goal: int | None = None  # without one, any of the maze's goals will do


class Phases(Settings):
    training: int = Field(default=100, ge=0, le=MAX_TRIALS)
    share_every: int | None = Field(default=None, ge=1)
    share_in_training: bool = True
    test: int = Field(default=20, ge=1, le=MAX_TRIALS)
    scored: int = Field(default=10, ge=1)
    learn_in_test: bool = True

    @property
    def scored_trials(self) -> range:
        return range(min(self.scored, self.test))

    def shares_within(self, trials: range) -> set[int]:
        """The further shares in the training's or the test's trials."""
        if not self.share_every or (trials.start < 0 and not self.share_in_training):
            return set()
        return {trial for trial in trials[1:] if trial % self.share_every == 0}


class _Common(Settings):
    """What a scenario has, whether in a maze or in a Gymnasium environment."""

    description: str = ""
    agents: tuple[Schedule, ...] = ()
    trials: Phases = Phases()
    learning: Learning = Learning()
    sharing: Sharing = Sharing()

    @field_validator("agents", mode="before")
    @classmethod
    def _number_of_agents(cls, agents: Any) -> Any:
        return [{"count": agents}] if isinstance(agents, int) else agents

    @model_validator(mode="after")
    def _team_fits(self) -> Self:
        if (total := sum(group.count for group in self.agents)) > MAX_AGENTS:
            raise ValueError(f"{total} agents are over the limit of {MAX_AGENTS}")
        if self.agents and all(group.fault for group in self.agents):
            raise ValueError("every agent has a fault, and only those without one are scored")
        return self

    @property
    def starts(self) -> int:
        """From how many starts each agent is tested."""
        return 1

    def trainees(self) -> list[Trainee]:
        raise NotImplementedError

    def sound_agents(self) -> list[int]:
        """Those without a fault, whose steps a run's figures are means of."""
        return [n for n, trainee in enumerate(self.trainees()) if not trainee.listed.fault]

    def adopts(self, trainee: Trainee, trial: int) -> bool:
        """Whether it takes the table of a share at `trial`. Under `trusted`, an agent that has yet
        to train does not: it has nothing to check its peers by, and would then never explore."""
        return not (self.sharing.is_timed and trainee.trials and trial <= trainee.trials.start)

    def clock(self) -> range:
        """Every trial, from the first of training to the last of the test."""
        return range(min(trainee.trials.start for trainee in self.trainees()), self.trials.test)

    def _scheduled(self, groups: Sequence[Schedule]) -> list[Trainee]:
        trainees: list[Trainee] = []
        for group in groups:
            trials = self.trials.training if group.trials is None else group.trials
            trainees += [Trainee(range(group.until - trials, group.until), group)] * group.count
        return trainees


class Scenario(_Common):
    maze: MazeSettings
    agents: tuple[AgentSchedule, ...] = Field(default=(), max_length=MAX_AGENTS)
    zones: tuple[Zone, ...] = Field(default=(), max_length=1024)

    @model_validator(mode="after")
    def _zones_are_listed(self) -> Self:
        if self.sharing.zones == "local" and not self.zones:
            raise ValueError("local zones need rectangles: list them as [[zones]]")
        return self

    @property
    def starts(self) -> int:
        return len(self.maze.starts or ())

    def trainees(self) -> list[Trainee]:
        """Each agent's trials, start and goal, once the maze is resolved.

        Agents without a start take the starts in turn. A scenario that lists no agents has one for
        each start, or three if there is only one.
        """
        starts, own_goals = self.starts, self.maze.problem_goals == "own"
        groups = self.agents or [AgentSchedule(count=starts if starts > 1 else AGENTS_IF_UNLISTED)]
        trainees = []
        for number, (trials, group, *_) in enumerate(self._scheduled(groups)):
            start = number % starts if group.start is None else group.start
            goal = start if group.goal is None and own_goals else group.goal
            trainees.append(Trainee(trials, group, start, goal))
        return trainees

    def own_goals(self) -> list[int]:
        return sorted({trainee.goal for trainee in self.trainees() if trainee.goal is not None})

    def zone_of_states(self, maze: Maze) -> np.ndarray:
        """The first rectangle that holds each state; states in none make one more zone."""
        zone_at = np.full(maze.walls.shape, len(self.zones))
        for number, zone in reversed(list(enumerate(self.zones))):
            zone_at[zone.cells] = number
        return zone_at[~maze.walls]


class GymSettings(Settings):
    """`name` is a Gymnasium id, or `package.module:function`. Either is given `arguments`."""

    name: str = Field(min_length=1, max_length=4096)
    arguments: dict[str, JsonValue] = Field(default_factory=dict)
    max_steps: int = Field(default=1000, ge=1, le=10_000_000)
    epsilon: float = Field(default=0.1, ge=0, le=1)


class GymScenario(_Common):
    environment: GymSettings
    agents: tuple[GymSchedule, ...] = Field(default=(), max_length=MAX_AGENTS)

    @model_validator(mode="after")
    def _needs_no_maze(self) -> Self:
        if self.sharing.zones == "local":
            raise ValueError("local zones are rectangles of a maze; use state or global")
        if self.learning.initial_q == "random":
            raise ValueError("a random initial_q needs a maze, whose range of rewards is known")
        return self

    def trainees(self) -> list[Trainee]:
        return self._scheduled(self.agents or [GymSchedule(count=AGENTS_IF_UNLISTED)])
