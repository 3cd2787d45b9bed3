"""What the learning seats act on, where that is more than the plain observation: their pictures at
full size, or their last few observations. All that models another agent keeps to the plain one."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from sonder_envs.arrays import Array
from sonder_envs.rollout import Rollout, Views, bytes_of, entry_type
from sonder_envs.spec import EnvSpec, Grid
from sonder_envs.vector_env import Turn


class Frames:
    """One seat's earlier observations in each world, the latest first. An episode's first stands
    in for those before it. `earlier` may be given memory to use, of `nbytes`."""

    def __init__(self, task: EnvSpec, worlds: int, memory: Array | None = None) -> None:
        frame = task.pictures or task.observation
        memory = np.zeros(self.nbytes(task, worlds), np.uint8) if memory is None else memory
        shape = worlds, task.history - 1, frame.entries
        self.earlier: Array = memory.view(entry_type(frame)).reshape(shape)
        self._highest = np.uint8(np.subtract(frame.sizes, 1)) if isinstance(frame, Grid) else None

    @staticmethod
    def nbytes(task: EnvSpec, worlds: int) -> int:
        return worlds * (task.history - 1) * bytes_of(task.pictures or task.observation)

    def push(self, worlds: Array, frame: Array, first: Array) -> Array:
        """[worlds, entries] -> [worlds, history * entries]"""
        if not self.earlier.size:
            return frame
        self.earlier[worlds[first]] = frame[first, None]
        stack = self.before(worlds, frame)
        self.earlier[worlds] = stack.reshape(len(frame), -1, frame.shape[1])[:, :-1]
        return stack

    def before(self, worlds: Array, frame: Array) -> Array:
        earlier = self.earlier[worlds]
        if self._highest is not None:
            # The kernels trust every entry, and these may come from a stranger's checkpoint.
            earlier = np.minimum(earlier, self._highest)
        return np.hstack([frame, earlier.reshape(len(frame), np.prod(earlier.shape[1:]))])


class SightedTurn:
    """A learning seat's `Turn`. `plain` is the environment's own."""

    def __init__(self, plain: Turn, observation: Array) -> None:
        self.plain, self.observation = plain, observation

    def __getattr__(self, name: str) -> Any:
        return getattr(self.plain, name)


class SightedEnv:
    """A `VectorEnv` whose rollouts have `views`. Where there are pictures, the one within gives
    each turn's as `picture`, and writes the first frame of each view."""

    def __init__(self, env: Any, task: EnvSpec, worlds: int) -> None:
        self.env, self.task, learners = env, task, task.learners
        self._deciding = {seat: Frames(task, worlds) for seat in learners}
        # A seat may decide again before its transition is recorded.
        self._recorded = [Frames(task, worlds) for _ in learners]
        self._fresh = np.ones((len(learners), worlds), bool)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.env, name)

    def start(self) -> Iterator[Turn]:
        return map(self._sighted, self.env.start())

    def new_rollout(self, rounds: int, moves: bool = False, lookahead: bool = False) -> Rollout:
        rollout = self.env.new_rollout(rounds, moves, lookahead)
        view = self.task.acting.observation
        rows = rollout.moves if rollout.has_transitions else rollout.steps
        seats = len(self.task.learners) if rollout.has_transitions else 1
        shape = (*rows.action.shape[:2], seats, view.entries)
        views = Views(*(np.zeros(shape, entry_type(view)) for _ in Views._fields))
        return replace(rollout, task=self.task, views=views)

    def round(self, rollout: Rollout, row: int) -> Iterator[Turn]:
        yield from map(self._sighted, self.env.round(rollout, row))
        if self.task.history > 1:
            assert rollout.views is not None
            rows, _, seats, _ = rollout.views.observation.shape
            slots = rows // len(rollout.steps.ended)
            for slot, place in np.ndindex(slots, seats):
                self._record(rollout, rollout.views, row * slots + slot, place)
            self._fresh |= rollout.steps.ended[row]

    def get_state(self) -> dict[str, Any]:
        return self.env.get_state() | {"history": [each.copy() for each in self._arrays()]}

    def restore(self, state: Mapping[str, Any]) -> Iterator[Turn]:
        yield from self.env.restore({key: each for key, each in state.items() if key != "history"})
        for array, saved in zip(self._arrays(), state["history"], strict=True):
            array[:] = saved

    def _arrays(self) -> list[Array]:
        return [
            self._fresh,
            *(each.earlier for each in (*self._deciding.values(), *self._recorded)),
        ]

    def _sighted(self, turn: Any) -> Any:
        if (frames := self._deciding.get(turn.seat)) is None:
            return turn
        frame = turn.picture if self.task.pictures else turn.observation
        return SightedTurn(turn, frames.push(turn.worlds, frame, turn.first))

    def _record(self, rollout: Rollout, views: Views, row: int, place: int) -> None:
        own: Any = (row, slice(None), self.task.learners[place]) if rollout.has_transitions else row
        plain = rollout.moves if rollout.has_transitions else rollout.steps
        worlds, frames = np.flatnonzero(plain.action[own] >= 0), self._recorded[place]
        if not len(worlds):
            return
        if pictures := self.task.pictures:
            seen, after = (each[row, worlds, place, : pictures.entries] for each in views)
        else:
            seen, after = plain.observation[own][worlds], plain.next_observation[own][worlds]
        views.observation[row, worlds, place] = frames.push(
            worlds, seen, self._fresh[place, worlds]
        )
        views.next_observation[row, worlds, place] = frames.before(worlds, after)
        self._fresh[place, worlds] = False
