"""What an agent has observed, as sparse counts. Every measure and rule is worked out from it."""

from collections import Counter
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sonder_envs.errors import InputError
from sonder_policies.tabular.settings import Sharing
from sonder_policies.tabular.timing import FADES, FIRST, LAST, RECENT, SINCE, TIMING


class Experience(NamedTuple):
    """One entry for each distinct transition. `count` sums decay ** age over its occurrences.

    `shape` is the table's: (states, actions), or (seeds, states, actions) for independent runs.
    In that case state s of run k has the number k * states + s.

    `timing`, for `trusted`, has a row for each entry (see `timing.py`). Its trials count from now.
    `masked`, shaped like the table, is the share of a state's visits in which an action was masked.
    """

    shape: tuple[int, ...]
    trials: float
    state: np.ndarray
    action: np.ndarray
    reward: np.ndarray
    next_state: np.ndarray
    terminated: np.ndarray
    count: np.ndarray  # type: ignore[assignment]
    timing: np.ndarray | None = None
    masked: np.ndarray | None = None

    def sum_by_state(self, term: np.ndarray | float) -> np.ndarray:
        """The discounted sum of `term`, a number for each transition, over each state's visits."""
        return self._sum(self.state, self.count * term, self.shape[:-1])

    def visits(self) -> np.ndarray:
        """The discounted number of times that each action was taken in each state."""
        return self._sum(self.state * self.shape[-1] + self.action, self.count, self.shape)

    @staticmethod
    def _sum(index: np.ndarray, terms: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        totals = np.bincount(index, terms, minlength=np.prod(shape))
        return totals.astype(float, copy=False).reshape(shape)


class Recorder:
    """Builds an `Experience` step by step, for an agent of your own."""

    def __init__(self, states: int, actions: int, sharing: Sharing) -> None:
        self._shape = (states, actions)
        self._sharing, self._decay = sharing, sharing.kept_per_trial
        # Each transition's faded count, as of the latest trial in which it was seen.
        self._seen: dict[tuple, tuple[float, int]] = {}
        self._timing: dict[tuple, list[float]] = {}
        self._tries: Counter[tuple] = Counter()
        self._trials: set[int] = set()
        self._masks: Counter[tuple] = Counter()

    def record(
        self,
        trial: int,
        state: int,
        action: int,
        reward: float,
        next_state: int,
        terminated: bool,
        action_mask: ArrayLike | None = None,
    ) -> None:
        """`trial` is on the clock that all agents share, so that an idle agent's knowledge ages.
        `action_mask` has a 1 for each action that was allowed in `state`."""
        if action_mask is not None:
            legal = np.asarray(action_mask, bool).ravel().tolist()
            if len(legal) != (actions := self._shape[1]):
                raise InputError(f"an action_mask has {len(legal)} entries, for {actions} actions")
            self._masks[state, *legal] += 1
        transition, decay = (state, action, reward, next_state, terminated), self._decay
        count, then = self._seen.get(transition, (0.0, trial))
        latest = max(then, trial)
        count = count * decay ** (latest - then) + decay ** (latest - trial)
        self._seen[transition] = (count, latest)
        self._trials.add(trial)
        if self._sharing.is_timed:
            timing = self._timing.setdefault(transition, [trial] + [0.0] * (TIMING - 1))
            self._tries[state, action] += 1
            timing[SINCE] = self._tries[state, action]  # `experience` takes it from the total.
            timing[FIRST], timing[LAST] = min(timing[FIRST], trial), latest
            for at, fade in enumerate(FADES, RECENT):
                timing[at] = timing[at] * fade ** (latest - then) + fade ** (latest - trial)

    def experience(self, now: int) -> Experience:
        """Everything recorded, aged to trial `now`."""
        if (latest := max(self._trials, default=now)) > now:
            raise InputError(f"cannot age an experience to trial {now}: it holds trial {latest}")
        counts = [count * self._decay ** (now - then) for count, then in self._seen.values()]
        trials = sum(self._decay ** (now - trial) for trial in sorted(self._trials))
        columns: list[np.ndarray] = [
            np.array([seen[column] for seen in self._seen], kind)
            for column, kind in enumerate((int, int, float, int, bool))
        ]
        timing = None
        if self._sharing.is_timed:
            timing = np.array([*self._timing.values()], float).reshape(-1, TIMING)
            timing[:, [FIRST, LAST]] -= now
            timing[:, SINCE] = [self._tries[seen[:2]] for seen in self._timing] - timing[:, SINCE]
        columns.append(np.array(counts, float))
        return Experience._make([self._shape, trials, *columns, timing, self._masked()])

    def shared(self) -> None:
        """Call after each share: the `gradient` measure counts only what came since."""
        if self._sharing.forgets_at_share:
            self._seen.clear()
            self._trials.clear()

    def _masked(self) -> np.ndarray | None:
        if not self._masks:
            return None
        masks, times = np.array([*self._masks], int), np.array([*self._masks.values()])
        masked = np.zeros(self._shape, np.float32)
        np.add.at(masked, masks[:, 0], times[:, None] * (1 - masks[:, 1:]))
        masked /= np.bincount(masks[:, 0], times, len(masked)).clip(1)[:, None]
        return masked
