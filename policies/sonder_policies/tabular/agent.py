"""One Q-learning agent, in many independent runs at once."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sonder_envs.mazes.rules import DIRECTIONS, Rules
from sonder_policies.tabular.experience import Experience
from sonder_policies.tabular.q_learning import (
    EVENTS,
    UNSEEN,
    Counts,
    Parameters,
    Stint,
    fill_at_random,
    list_transitions,
    run_trials,
)
from sonder_policies.tabular.settings import Learning
from sonder_policies.tabular.timing import TIMING

FIRST_ROWS = 2**17


@dataclass(frozen=True)
class Memory:
    """Counts that fade by `decay` a trial, on the world's clock.

    Old counts are not scaled down at each trial. New ones are given a larger weight, relative to
    trial `origin`, which moves up before that weight can overflow.
    """

    counts: Counts
    decay: float
    origin: int = -(2**31)
    trials: float = 0.0

    @classmethod
    def empty(cls, runs: int, states: int, decay: float, timed: bool) -> "Memory":
        row_of = np.full((runs, states), UNSEEN, np.int32)
        # Pages of zeros cost nothing until they are written, and growing later costs a copy.
        rows = np.zeros((min(row_of.size, FIRST_ROWS), EVENTS))
        timing = np.zeros((len(rows), EVENTS * TIMING * timed), np.float32)
        return cls(Counts(row_of, rows, 0, timing), decay)

    @property
    def timed(self) -> bool:
        return self.counts.timing.shape[1] > 0

    @property
    def period(self) -> int:
        """How many trials it takes a weight to grow by 1e100."""
        return 2**30 if self.decay == 1 else min(2**30, int(-100 / math.log10(self.decay)))

    def copy(self) -> "Memory":
        row_of, rows, used, timing = self.counts
        counts = Counts(row_of.copy(), rows[:used].copy(), used, timing[:used].copy())
        return replace(self, counts=counts)

    def get_state(self) -> dict[str, Any]:
        """A checkpoint has no use for the spare rows."""
        row_of, rows, used, timing = self.counts
        state = vars(self) | {"counts": (row_of, rows[:used], used)}
        return state | {"timing": timing[:used]} if self.timed else state

    def restored(self, state: Mapping[str, Any]) -> "Memory":
        """The kernels trust every row's number, and a checkpoint may be a stranger's."""
        row_of, rows, used = state["counts"]
        row_of = _shaped(row_of, self.counts.row_of.shape, np.int32)
        rows = _shaped(rows, (used, EVENTS), np.float64)
        if not np.array_equal(np.sort(row_of[row_of != UNSEEN]), np.arange(len(rows))):
            raise ValueError("its states and its rows of counts do not match")
        timing = state["timing"] if self.timed else np.zeros((used, 0))
        timing = _shaped(timing, (used, self.counts.timing.shape[1]), np.float32)
        counts = Counts(row_of, rows, len(rows), timing)
        return Memory(counts, self.decay, int(state["origin"]), float(state["trials"]))

    def moved_to(self, trial: int) -> "Memory":
        """With the origin that `trial` uses, which does not depend on how trials were grouped."""
        origin = trial - trial % self.period
        if origin == self.origin:
            return self
        counts, fade = self.counts, self.decay ** (origin - self.origin)
        if used := counts.used:
            counts = counts._replace(rows=counts.rows[:used] * fade, timing=counts.timing[:used])
        return Memory(counts, self.decay, origin, self.trials * fade)


def _shaped(array: np.ndarray, shape: tuple[int, ...], dtype: type) -> np.ndarray:
    if array.shape != shape:
        raise ValueError(f"it has an array shaped {list(array.shape)}, not {list(shape)}")
    return np.require(array, dtype, ["C", "W"])


class Agent:
    """Owns a table, (seeds, states, actions), and the memory that its expertness comes from."""

    def __init__(
        self,
        number: int,
        rules: Rules,
        learning: Learning,
        decay: float,
        seeds: range,
        timed: bool = False,
    ) -> None:
        self.number, self.rules, self.learning = number, rules, learning
        self.seeds = np.array(seeds, np.int64)
        self.table = np.zeros((len(seeds), len(rules.neighbours), DIRECTIONS))
        if learning.initial_q == "random":
            rewards = (rules.goal_reward, rules.step_reward, rules.bump_reward)
            fill_at_random(self.table, self.seeds, number, min(rewards), max(rewards))
        self.memory = Memory.empty(*self.table.shape[:2], decay, timed)
        self.kept: tuple[np.ndarray, Memory] | None = None
        self._scratch: tuple[np.ndarray, np.ndarray] | None = None

    def run(
        self, blocked_from: np.ndarray, stint: Stint, *, learns: bool, remembers: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Steps and arrivals, both (seeds, trials)."""
        touched = self._leave_kept_table()
        if self.kept and remembers and self.memory is self.kept[1]:
            self.memory = self.memory.copy()
        rate = self.learning.rate if learns else 0.0
        parameters = Parameters(rate, self.learning.discount, self.learning.temperature)
        results = []
        first, stop = stint.first_trial, stint.first_trial + stint.trials
        while first < stop:
            memory = self.memory.moved_to(first) if remembers else self.memory
            last = min(stop, memory.origin + memory.period) if remembers else stop
            weights = [
                memory.decay ** (memory.origin - trial) if remembers else 0.0
                for trial in range(first, last)
            ]
            part = stint._replace(first_trial=first, trials=last - first)
            *result, counts = run_trials(
                self.rules,
                blocked_from,
                self.seeds,
                part,
                self.table,
                parameters,
                memory.counts,
                np.array(weights),
                touched,
            )
            if remembers:
                self.memory = replace(memory, counts=counts, trials=sum(weights, memory.trials))
            results.append(result)
            first = last
        steps, arrived = zip(*results, strict=True)
        return np.hstack(steps), np.hstack(arrived)

    def experience(self, now: int) -> Experience:
        """What the agent has observed, aged to trial `now`."""
        fade = self.memory.decay ** (now - self.memory.origin)
        *columns, timing = list_transitions(self.rules, self.memory.counts, fade, now)
        totals = (self.table.shape, self.memory.trials * fade)
        return Experience._make([*totals, *columns, timing if self.memory.timed else None, None])

    def release_scratch(self) -> None:
        """Frees a table's worth of memory. Nothing else depends on when this is called."""
        self._scratch = None

    def forget(self) -> None:
        self.memory = Memory.empty(*self.table.shape[:2], self.memory.decay, self.memory.timed)

    def keep(self) -> None:
        """Marks the state that `rewind` returns to. It is copied only when about to change."""
        self.kept, self._scratch = (self.table, self.memory), None

    def release_kept(self) -> None:
        """Frees the kept state, once no `rewind` will come before the next `keep`."""
        self.kept = None

    def rewind(self) -> None:
        assert self.kept is not None
        self.table, self.memory = self.kept

    def get_state(self) -> dict[str, Any]:
        """It shares memory with the agent. What is the same as the kept state is given as None."""
        table, memory = self.kept or (None, None)
        return {
            "present": (
                None if self.table is table else self.table,
                None if self.memory is memory else self.memory.get_state(),
            ),
            "kept": self.kept and (self.kept[0], self.kept[1].get_state()),
        }

    def set_state(self, state: Mapping[str, Any]) -> None:
        def restored(table: Any, memory: Any) -> tuple[np.ndarray, Memory]:
            return (
                self.table if table is None else _shaped(table, self.table.shape, np.float64),
                self.memory if memory is None else self.memory.restored(memory),
            )

        self.kept, self._scratch = state["kept"] and restored(*state["kept"]), None
        if self.kept:
            self.rewind()
        self.table, self.memory = restored(*state["present"])

    def _leave_kept_table(self) -> np.ndarray:
        """Moves to a copy of the kept table, and returns where to mark the states that change.

        The same copy serves after every rewind, with those states put back. So a test from many
        starts costs what it visits, and not a whole table for each start.
        """
        if self.kept and self.table is self.kept[0]:
            kept = self.table
            self._scratch = self._scratch or (kept.copy(), np.zeros(kept.shape[:2], bool))
            self.table, touched = self._scratch
            rows = np.flatnonzero(touched)
            self.table.reshape(-1, DIRECTIONS)[rows] = kept.reshape(-1, DIRECTIONS)[rows]
            touched.ravel()[rows] = False
        if self._scratch and self.table is self._scratch[0]:
            return self._scratch[1]
        return np.zeros((0, 0), bool)
