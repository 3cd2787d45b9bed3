"""A scenario: the maze, the agents and their schedules, and how they learn, share and are tested.

Time is counted in trials, on one clock. Training ends at trial 0, where the test begins.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import Field, NonNegativeInt, field_validator, model_validator

from sonder_envs.inputs import Settings
from sonder_envs.mazes.maze import MAX_SIDE, Maze
from sonder_envs.mazes.settings import MAX_TRIALS, MazeSettings
from sonder_policies.tabular.settings import Learning, Sharing

MAX_AGENTS = 256


class AgentSchedule(Settings):
    """`count` agents that train for `trials` trials, ending just before trial `until`."""

    count: int = Field(default=1, ge=1, le=MAX_AGENTS)
    start: int | None = Field(default=None, ge=0)
    trials: int | None = Field(default=None, ge=0, le=MAX_TRIALS)
    until: int = Field(default=0, ge=-MAX_TRIALS, le=0)


class Trainee(NamedTuple):
    start: int
    trials: range


class Zone(Settings):
    """A rectangle of rows and columns, first and last included; by default, all of them."""

    rows: tuple[NonNegativeInt, NonNegativeInt] = (0, MAX_SIDE)
    columns: tuple[NonNegativeInt, NonNegativeInt] = (0, MAX_SIDE)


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


class Scenario(Settings):
    description: str = ""
    maze: MazeSettings
    agents: tuple[AgentSchedule, ...] = Field(default=(), max_length=MAX_AGENTS)
    trials: Phases = Phases()
    learning: Learning = Learning()
    sharing: Sharing = Sharing()
    zones: tuple[Zone, ...] = Field(default=(), max_length=1024)

    @field_validator("agents", mode="before")
    @classmethod
    def _number_of_agents(cls, agents: Any) -> Any:
        return [{"count": agents}] if isinstance(agents, int) else agents

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (total := sum(group.count for group in self.agents)) > MAX_AGENTS:
            raise ValueError(f"{total} agents are over the limit of {MAX_AGENTS}")
        if self.sharing.zones == "local" and not self.zones:
            raise ValueError("local zones need rectangles: list them as [[zones]]")
        return self

    def trainees(self) -> list[Trainee]:
        """Each agent's start and trials, once the maze is resolved.

        Agents without a start take the starts in turn. A scenario that lists no agents has one for
        each start, or three if there is only one.
        """
        starts = len(self.maze.starts or ())
        trainees: list[Trainee] = []
        for group in self.agents or [AgentSchedule(count=starts if starts > 1 else 3)]:
            trials = self.trials.training if group.trials is None else group.trials
            for _ in range(group.count):
                start = len(trainees) % starts if group.start is None else group.start
                trainees.append(Trainee(start, range(group.until - trials, group.until)))
        return trainees

    def clock(self) -> range:
        """Every trial, from the first of training to the last of the test."""
        return range(min(trainee.trials.start for trainee in self.trainees()), self.trials.test)

    def zone_of_states(self, maze: Maze) -> np.ndarray:
        """The first rectangle that holds each state; states in none make one more zone."""
        zone_at = np.full(maze.walls.shape, len(self.zones))
        for number, zone in reversed(list(enumerate(self.zones))):
            zone_at[zone.rows[0] : zone.rows[1] + 1, zone.columns[0] : zone.columns[1] + 1] = number
        return zone_at[~maze.walls]
