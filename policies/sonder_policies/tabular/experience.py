"""What an agent has observed, as sparse counts. Every measure and rule is worked out from it."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from sonder_policies.tabular.settings import Sharing


class Experience(NamedTuple):
    """One entry for each distinct transition. `count` sums decay ** age over its occurrences.

    `shape` is the table's: (states, actions), or (seeds, states, actions) for independent runs.
    In that case state s of run k has the number k * states + s.
    """

    shape: tuple[int, ...]
    trials: float
    state: np.ndarray
    action: np.ndarray
    reward: np.ndarray
    next_state: np.ndarray
    terminated: np.ndarray
    count: np.ndarray  # type: ignore[assignment]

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
        self._sharing = sharing
        self._seen: dict[tuple, list[int]] = defaultdict(list)

    def record(
        self, trial: int, state: int, action: int, reward: float, next_state: int, terminated: bool
    ) -> None:
        """`trial` is on the clock that all agents share, so that an idle agent's knowledge ages."""
        self._seen[state, action, reward, next_state, terminated].append(trial)

    def experience(self, now: int) -> Experience:
        """Everything recorded, aged to trial `now`."""
        decay = self._sharing.kept_per_trial
        counts = [sum(decay ** (now - trial) for trial in when) for when in self._seen.values()]
        trials = sum(decay ** (now - trial) for trial in sorted(set().union(*self._seen.values())))
        columns: list[np.ndarray] = [
            np.array([seen[column] for seen in self._seen], kind)
            for column, kind in enumerate((int, int, float, int, bool))
        ]
        return Experience._make([self._shape, trials, *columns, np.array(counts, float)])

    def shared(self) -> None:
        """Call after each share: the `gradient` measure counts only what came since."""
        if self._sharing.forgets_at_share:
            self._seen.clear()
