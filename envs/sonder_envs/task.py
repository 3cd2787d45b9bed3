"""What training knows of an environment, and the batch interface through which it steps one."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from pydantic import model_validator

from sonder_envs.inputs import Settings

Array = np.ndarray[Any, Any]


# In place of events: the mean reward of a transition, and the median as that of a plain step.
PER_TRANSITION = ("per_transition", "step")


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
    absent_kinds: list[int] = []  # noqa: RUF012 (pydantic copies defaults)
    """The kinds that never appear, so that the learner has no way of treating them."""
    steps: list[tuple[int, int]]
    """Each action's move, as (x, y)."""
    flags: list[str] = []  # noqa: RUF012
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

    @property
    def entries(self) -> int:
        return self.position + 2 * self.positions


class Vector(Settings):
    """An observation of numbers, each of about unit size."""

    size: int

    @property
    def sizes(self) -> list[int]:
        """How many features each entry takes."""
        return [1] * self.size

    @property
    def entries(self) -> int:
        return self.size


class Task(Settings):
    agents: list[str]
    learner: int
    actions: int
    observation: Grid | Vector
    events: list[str]
    """The events' names, in the order of their bits, and then `step`; or PER_TRANSITION."""
    outcomes: list[str]
    """The names of an episode's figures."""
    weights: list[float | None]
    """Each seat's share in the considerate reward, where the game sets one."""
    own_rewards: dict[str, float]
    """The learner's reward for each event."""
    reward_scale: float
    """About the size of the learner's ordinary reward."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        view, seats = self.observation, len(self.agents)
        fits = 0 <= self.learner < seats == len(self.weights) and 0 < self.actions < 128
        if isinstance(view, Grid):
            fits = fits and len(view.steps) == self.actions and min(view.rows, view.columns) > 0
            fits = (
                fits
                and bool(view.fixed_kinds)
                and set(view.fixed_kinds) <= {*range(len(view.kinds))}
            )
        if not fits:
            raise ValueError("its agents, actions and observations do not fit each other")
        return self

    @property
    def others(self) -> list[int]:
        return [seat for seat in range(len(self.agents)) if seat != self.learner]

    @property
    def has_events(self) -> bool:
        return tuple(self.events) != PER_TRANSITION

    @property
    def grid(self) -> Grid:
        if not isinstance(self.observation, Grid):
            raise TypeError("this needs a symbolic grid, and the observations are vectors")
        return self.observation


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


class Transitions(NamedTuple):
    """In place of moves, where the environment reports no events: the transition that each seat
    completed in each of those rounds, [rounds, worlds, seat, ...]."""

    observation: Array
    legal: Array
    action: Array
    """-1 where it completed none."""
    next_observation: Array
    next_legal: Array
    terminated: Array
    reward: Array
    """Only `oracle` and the scoring of an inference may read another agent's."""


class Prospects(NamedTuple):
    """What would follow each action of the learner: [rounds, worlds, action, viewer, ...]."""

    observation: Array
    legal: Array
    over: Array
    """Whether that seat's episode would end there."""


class Rollout(NamedTuple):
    steps: Steps
    moves: Moves | Transitions | None
    prospects: Prospects | None


class Turn(NamedTuple):
    """A frozen agent's decisions, in some of the worlds."""

    worlds: Array
    observation: Array
    legal: Array
    raw: Sequence[Any]
    """The observations as the PettingZoo environment gives them."""
    first: Array
    """Where this is its first decision of the episode."""
    draws: Array
    """In [0, 1): the only chance that it may use."""


class Player(Protocol):
    memory: Array
    """All that it keeps between turns."""

    def act(self, turn: Turn) -> Array: ...


class Worlds(Protocol):
    """Many copies of an environment, stepped together. A finished episode restarts by itself."""

    task: Task

    def new_rollout(self, rounds: int, moves: bool = False, prospects: bool = False) -> Rollout:
        """Blank arrays for `observe` and `step` to fill."""

    def observe(self, rollout: Rollout, row: int) -> None:
        """Writes the learner's observations and legal actions into a row. Rows go in order."""

    def step(self, rollout: Rollout, row: int) -> None:
        """Plays that row's actions, and the others' moves up to the learner's next decision."""

    def get_state(self) -> dict[str, Any]: ...

    def set_state(self, state: Mapping[str, Any]) -> None: ...


def _zeros(rounds: int, worlds: int) -> Any:
    return lambda dtype, *shape: np.zeros((rounds, worlds, *shape), dtype)


def _entry_type(task: Task) -> type:
    return np.uint8 if isinstance(task.observation, Grid) else np.float32


def blank_steps(task: Task, rounds: int, worlds: int) -> Steps:
    zeros, entries = _zeros(rounds, worlds), task.observation.entries
    return Steps(
        observation=zeros(_entry_type(task), entries),
        legal=zeros(np.bool_, task.actions),
        action=zeros(np.int8),
        reward=zeros(np.float32),
        next_observation=zeros(_entry_type(task), entries),
        next_legal=zeros(np.bool_, task.actions),
        terminated=zeros(np.bool_),
        ended=zeros(np.bool_),
        outcome=zeros(np.float64, len(task.outcomes)),
    )


def blank_moves(task: Task, rounds: int, worlds: int) -> Moves:
    zeros, entries, seats = _zeros(rounds, worlds), task.observation.entries, len(task.agents)
    return Moves(
        observation=zeros(np.uint8, seats, entries),
        legal=zeros(np.bool_, seats, task.actions),
        action=zeros(np.int8, seats) - 1,
        after=zeros(np.uint8, seats, seats, entries),
        stepped_on=zeros(np.uint8, seats),
        events=zeros(np.uint8, seats, seats),
        own_reward=zeros(np.float32, seats),
    )


def blank_transitions(task: Task, rounds: int, worlds: int) -> Transitions:
    zeros, entries, seats = _zeros(rounds, worlds), task.observation.entries, len(task.agents)
    return Transitions(
        observation=zeros(_entry_type(task), seats, entries),
        legal=zeros(np.bool_, seats, task.actions),
        action=zeros(np.int8, seats) - 1,
        next_observation=zeros(_entry_type(task), seats, entries),
        next_legal=zeros(np.bool_, seats, task.actions),
        terminated=zeros(np.bool_, seats),
        reward=zeros(np.float32, seats),
    )


def blank_prospects(task: Task, rounds: int, worlds: int) -> Prospects:
    zeros, ahead = _zeros(rounds, worlds), (task.actions, len(task.agents))
    return Prospects(
        observation=zeros(np.uint8, *ahead, task.observation.entries),
        legal=zeros(np.bool_, *ahead, task.actions),
        over=zeros(np.bool_, *ahead),
    )


def blank_rollout(task: Task, rounds: int, worlds: int, moves: bool, prospects: bool) -> Rollout:
    """An environment without events has no moves to show, and cannot look ahead."""
    shape, watched = (task, rounds, worlds), blank_moves if task.has_events else blank_transitions
    return Rollout(
        blank_steps(*shape),
        watched(*shape) if moves else None,
        blank_prospects(*shape) if prospects and task.has_events else None,
    )


def round_bytes(task: Task) -> int:
    """What one round of one world takes in a rollout, with every seat's moves."""
    steps, moves, _ = blank_rollout(task, 1, 1, moves=True, prospects=False)
    return sum(array.nbytes for array in (*steps, *(moves or ())))
