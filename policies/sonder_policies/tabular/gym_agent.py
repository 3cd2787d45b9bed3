"""One Q-learning agent in a Gymnasium environment, which is stepped in Python."""

from collections.abc import Sequence
from itertools import compress
from typing import TypeVar

import numpy as np

from sonder_envs.discrete import DiscreteEnv
from sonder_policies.tabular.experience import Recorder
from sonder_policies.tabular.settings import Learning, Sharing
from sonder_policies.tabular.unknowns import GUESSED

T = TypeVar("T")


class GymAgent:
    def __init__(
        self, env: DiscreteEnv, learning: Learning, sharing: Sharing, seed: int, number: int
    ) -> None:
        self.env, self.learning = env, learning
        self.table = np.zeros(env.shape)
        self.recorder = Recorder(*env.shape, sharing)
        self._random = np.random.default_rng([seed, number])
        self._env_seed: int | None = int(self._random.integers(2**31))

    def run_trial(
        self, trial: int, max_steps: int, epsilon: float, learns: bool
    ) -> tuple[float, int, bool]:
        """The return, the steps, and whether the trial ended before it was cut short."""
        state, self._env_seed = self.env.reset(self._env_seed), None
        rate, table = self.learning.rate * learns, self.table
        earned, steps, terminated, truncated = 0.0, 0, False, False
        while not (terminated or truncated) and steps < max_steps:
            if table[state, 0] == GUESSED:
                table.fill(0.0)
            legal = self.env.legal
            actions = self._allowed(range(table.shape[1]))
            action = actions[self._choose(self._allowed(table[state].tolist()), epsilon)]
            next_state, reward, terminated, truncated = self.env.step(action)
            best = max(self._allowed(table[next_state].tolist()))
            onward = 0 if terminated else self.learning.discount * best
            table[state, action] += rate * (reward + onward - table[state, action])
            self.recorder.record(trial, state, action, reward, next_state, terminated, legal)
            state, earned, steps = next_state, earned + reward, steps + 1
        return earned, steps, terminated

    def _allowed(self, of_actions: Sequence[T]) -> Sequence[T]:
        return of_actions if self.env.legal is None else [*compress(of_actions, self.env.legal)]

    def _choose(self, values: Sequence[float], epsilon: float) -> int:
        explores, luck = self._random.random(2).tolist()
        best = max(values)
        if explores < epsilon:
            return int(luck * len(values))
        if self.learning.temperature:
            odds = np.exp((np.array(values) - best) / self.learning.temperature).cumsum()
            return int(odds.searchsorted(luck * odds[-1]))
        tied = [action for action, value in enumerate(values) if value == best]
        return tied[int(luck * len(tied))]
