"""What happened in some rounds of many worlds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from sonder_envs.arrays import Array, Rows, action_type
from sonder_envs.spec import EnvSpec, Grid, Pictures, Vector

Sample = tuple[Rows, Array]
"""Arrays shaped [rows, worlds, ...], and which rows count: [rows, worlds]."""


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


class Lookahead(NamedTuple):
    """What would follow each action of the learner: [rounds, worlds, action, viewer, ...]."""

    observation: Array
    legal: Array
    over: Array
    """Whether that seat's episode would end there."""


class Views(NamedTuple):
    """What the learning seats acted on: [rows, worlds, learning seat, entries]. The rows are those
    of `moves` where that has transitions, and else those of `steps`, for the first learner."""

    observation: Array
    next_observation: Array


class Record(Protocol):
    """Every seat's moves, in whatever form suits the environment. `Rollout` reads it."""

    @property
    def observation(self) -> Array:
        """[rows, worlds, seat, entries]"""

    @property
    def legal(self) -> Array: ...

    @property
    def action(self) -> Array:
        """-1 where the seat made no move."""

    def transitions(self, rollout: "Rollout", seat: int) -> Sample: ...

    def effects(self, rollout: "Rollout", seat: int) -> Sample: ...

    def event_amounts(self, rollout: "Rollout", seats: Sequence[int]) -> tuple[Array, Array]: ...

    def true_rewards(self, seat: int) -> Array: ...


@dataclass(frozen=True)
class Rollout:
    """Its methods give any seat's side, alike in every environment; they need `moves`.

    `amounts` is shaped [..., events], with how much of each of `task.named_events` happened to
    that seat. `reward` is given for the learner's own seat alone.
    """

    task: EnvSpec
    steps: Steps
    moves: Any = None
    """A `Record`, if the other seats were watched."""
    lookahead: Lookahead | None = None
    states: Array | None = None
    """[rounds + 1, worlds, task.state]: the map before each round, and after the last."""
    views: Views | None = None
    """If they are more than the plain observations."""

    @property
    def has_transitions(self) -> bool:
        return "next_observation" in getattr(self.moves, "_fields", ())

    @property
    def acting(self) -> "Rollout":
        """As the learners take it, with `views` for their observations."""
        if self.views is None:
            return self
        task, steps, moves = self.task, self.steps, self.moves
        slots = len(self.views.observation) // len(steps.action)
        for name, views in self.views._asdict().items():
            steps = steps._replace(**{name: np.ascontiguousarray(views[slots - 1 :: slots, :, 0])})
            if self.has_transitions:
                moves = moves._replace(**{name: _by_seat(views, task.learners)})
        return replace(self, task=task.acting, steps=steps, moves=moves, views=None)

    def decisions(self, seat: int) -> Sample:
        """`observation`, `legal` and `action`, in one row or more for each round."""
        names = ("observation", "legal", "action")
        rows = {name: getattr(self._record, name)[:, :, seat] for name in names}
        return rows, rows["action"] >= 0

    def transitions(self, seat: int) -> Sample:
        """From each decision to the seat's next: those three, `next_observation`, `next_legal`,
        `terminated`, `amounts` and `reward`."""
        return self._record.transitions(self, seat)

    def effects(self, seat: int) -> Sample:
        """On a grid, each single move as the seat saw it: `after`, its view just after the move;
        `stepped_on`, the kind of cell that it entered; `amounts` and `reward`."""
        return self._record.effects(self, seat)

    def event_amounts(self, seats: Sequence[int]) -> tuple[Array, Array]:
        """In the rows of `decisions`: [rows, worlds, seats, events], and where each took part."""
        return self._record.event_amounts(self, seats)

    def true_rewards(self, seat: int) -> Array:
        """For each row of `transitions`. A learning seat may ask for its own. Only the methods
        that are told them, and the scoring of an inference, may ask for another's."""
        return self._record.true_rewards(seat)

    def round(self, row: int) -> "Rollout":
        """That round alone, in the same memory."""
        slots = len(self._record.action) // len(self.steps.action)
        moves = (array[row * slots : (row + 1) * slots] for array in self.moves)
        steps = Steps(*(array[row : row + 1] for array in self.steps))
        return Rollout(self.task, steps, type(self.moves)(*moves))

    def mapped(self, function: Callable[[Any], Any]) -> "Rollout":
        """With `function` of each of its arrays in that array's place."""
        tables: Any = self.steps, self.moves, self.lookahead
        steps, moves, ahead = (each and each._make(map(function, each)) for each in tables)
        states = None if self.states is None else function(self.states)
        return Rollout(self.task, steps, moves, ahead, states)

    @property
    def nbytes(self) -> int:
        tables = (self.steps, self.moves or (), self.lookahead or (), self.views or ())
        return sum(array.nbytes for table in tables for array in table)

    @property
    def _record(self) -> Record:
        assert self.moves is not None, "this rollout did not watch the other seats"
        return self.moves


def _by_seat(views: Array, seats: list[int]) -> Array:
    """Only those seats' are there to be read."""
    shape = (*views.shape[:2], seats[-1] + 1, views.shape[3])
    if len(seats) in (1, shape[2]):
        return views if len(seats) > 1 else np.broadcast_to(views, shape)
    spread = np.zeros(shape, views.dtype)
    spread[:, :, seats] = views
    return spread


def entry_type(view: Grid | Vector) -> type:
    return np.uint8 if isinstance(view, Grid | Pictures) else np.float32


def bytes_of(view: Grid | Vector) -> int:
    return view.entries * np.dtype(entry_type(view)).itemsize


def zeros_for(task: EnvSpec, rounds: int, worlds: int) -> tuple[Callable[..., Array], type]:
    """A maker of arrays [rounds, worlds, ...], and the type of an observation's entries."""
    entry = entry_type(task.observation)
    return lambda dtype, *shape: np.zeros((rounds, worlds, *shape), dtype), entry


def blank_steps(task: EnvSpec, rounds: int, worlds: int) -> Steps:
    (zeros, entry), entries = zeros_for(task, rounds, worlds), task.observation.entries
    return Steps(
        observation=zeros(entry, entries),
        legal=zeros(np.bool_, task.actions),
        action=zeros(action_type(task.actions)),
        reward=zeros(np.float32),
        next_observation=zeros(entry, entries),
        next_legal=zeros(np.bool_, task.actions),
        terminated=zeros(np.bool_),
        ended=zeros(np.bool_),
        outcome=zeros(np.float64, len(task.outcomes)),
    )


def blank_lookahead(task: EnvSpec, rounds: int, worlds: int) -> Lookahead:
    (zeros, entry), ahead = zeros_for(task, rounds, worlds), (task.actions, len(task.agents))
    return Lookahead(
        observation=zeros(entry, *ahead, task.observation.entries),
        legal=zeros(np.bool_, *ahead, task.actions),
        over=zeros(np.bool_, *ahead),
    )


def merge_rollouts(rollouts: Sequence[Rollout], groups: int) -> Rollout:
    """One rollout of all their worlds. Each has an equal share of each of `groups`, in order."""

    def merge(arrays: Sequence[Array]) -> Array:
        rounds, _, *rest = arrays[0].shape
        split = [each.reshape(rounds, groups, each.shape[1] // groups, *rest) for each in arrays]
        merged = np.concatenate(split, axis=2)
        return merged.reshape(rounds, groups * merged.shape[2], *rest)

    def merge_field(name: str) -> Any:
        tables = [getattr(rollout, name) for rollout in rollouts]
        return tables[0] and type(tables[0])(*map(merge, zip(*tables, strict=True)))

    states = [each.states for each in rollouts if each.states is not None]
    fields = {name: merge_field(name) for name in ("steps", "moves", "lookahead", "views")}
    return Rollout(rollouts[0].task, **fields, states=merge(states) if states else None)
