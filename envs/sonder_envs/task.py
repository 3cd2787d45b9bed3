"""What training knows of an environment, and the batch interface through which it steps one."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np

from sonder_envs.inputs import Settings

Array = np.ndarray[Any, Any]


class Grid(Settings):
    """A symbolic observation: a flat array of small integers.

    First come `rows * columns` cell kinds, centred on the viewer; then one entry for each name in
    `flags`; then x and y for each of `positions` agents, the viewer first.
    """

    rows: int
    columns: int
    kinds: list[str]
    fixed_kinds: list[int]
    """The kinds that no imagination rewrites: floor first, then walls and agents."""
    steps: list[tuple[int, int]]
    """Each action's move, as (x, y)."""
    flags: list[str] = []  # noqa: RUF012 (pydantic copies defaults)
    """Entries that are 0 or 1. An imagination may rewrite the first, the status."""
    positions: int = 0
    width: int = 0
    height: int = 0

    @property
    def cells(self) -> int:
        return self.rows * self.columns

    @property
    def centre(self) -> int:
        """The index of the viewer's own cell."""
        return self.rows // 2 * self.columns + self.columns // 2

    @property
    def status(self) -> int:
        """The index of the status."""
        return self.cells

    @property
    def position(self) -> int:
        """The index of the viewer's x."""
        return self.cells + len(self.flags)

    @property
    def sizes(self) -> list[int]:
        """How many values each entry takes."""
        places = [self.width, self.height] * self.positions
        return [len(self.kinds)] * self.cells + [2] * len(self.flags) + places


class Task(Settings):
    agents: list[str]
    learner: int
    actions: int
    observation: Grid
    events: list[str]
    """The events' names, in the order of their bits, and then `step`."""
    outcomes: list[str]
    """The names of an episode's figures."""
    weights: list[float | None]
    """Each seat's share in the considerate reward, where the game sets one."""
    own_rewards: dict[str, float]
    """The learner's reward for each event."""
    reward_scale: float
    """About the size of the learner's ordinary reward."""

    @property
    def others(self) -> list[int]:
        return [seat for seat in range(len(self.agents)) if seat != self.learner]


class Steps(NamedTuple):
    """The learner's side, from each of its decisions to the next: [rounds, worlds, ...]."""

    observation: Array
    legal: Array
    action: Array
    reward: Array
    next_observation: Array
    """Where an episode ended, its last observation and not the next episode's first."""
    next_legal: Array
    terminated: Array
    ended: Array
    """Terminated or truncated."""
    outcome: Array
    """[..., outcomes]; it holds where the episode ended."""


class Moves(NamedTuple):
    """Every seat's move in each of those rounds: [rounds, worlds, mover, ...]."""

    observation: Array
    legal: Array
    action: Array
    """-1 where the episode ended before this seat's turn."""
    after: Array
    """[..., viewer, entries]: each seat's observation just after the move, before any respawn."""
    stepped_on: Array
    events: Array
    """[..., viewer]: each seat's events in the move, as bits."""
    own_reward: Array
    """What the learner's reward table pays for the move, were it a round by itself."""


class Prospects(NamedTuple):
    """What would follow each action of the learner: [rounds, worlds, action, viewer, ...]."""

    observation: Array
    legal: Array
    over: Array
    """Whether that seat's episode would end there."""


class Rollout(NamedTuple):
    steps: Steps
    moves: Moves | None
    prospects: Prospects | None


class Worlds(Protocol):
    """Many copies of an environment, stepped together. A finished episode restarts by itself."""

    task: Task

    def new_rollout(self, rounds: int, moves: bool = False, prospects: bool = False) -> Rollout:
        """Blank arrays for `observe` and `step` to fill."""

    def observe(self, rollout: Rollout, row: int) -> None:
        """Writes the learner's observations and legal actions into a row."""

    def step(self, rollout: Rollout, row: int) -> None:
        """Plays that row's actions, and the others' moves up to the learner's next decision."""

    def get_state(self) -> dict[str, Any]: ...

    def set_state(self, state: Mapping[str, Any]) -> None: ...


def blank_rollout(task: Task, rounds: int, worlds: int, moves: bool, prospects: bool) -> Rollout:
    seats, actions, entries = len(task.agents), task.actions, len(task.observation.sizes)

    def zeros(dtype: type, *shape: int) -> Array:
        return np.zeros((rounds, worlds, *shape), dtype)

    rollout = Rollout(
        Steps(
            observation=zeros(np.uint8, entries),
            legal=zeros(np.bool_, actions),
            action=zeros(np.int8),
            reward=zeros(np.float32),
            next_observation=zeros(np.uint8, entries),
            next_legal=zeros(np.bool_, actions),
            terminated=zeros(np.bool_),
            ended=zeros(np.bool_),
            outcome=zeros(np.float64, len(task.outcomes)),
        ),
        None,
        None,
    )
    if moves:
        watched = Moves(
            observation=zeros(np.uint8, seats, entries),
            legal=zeros(np.bool_, seats, actions),
            action=zeros(np.int8, seats) - 1,
            after=zeros(np.uint8, seats, seats, entries),
            stepped_on=zeros(np.uint8, seats),
            events=zeros(np.uint8, seats, seats),
            own_reward=zeros(np.float32, seats),
        )
        rollout = rollout._replace(moves=watched)
    if prospects:
        ahead = Prospects(
            observation=zeros(np.uint8, actions, seats, entries),
            legal=zeros(np.bool_, actions, seats, actions),
            over=zeros(np.bool_, actions, seats),
        )
        rollout = rollout._replace(prospects=ahead)
    return rollout
