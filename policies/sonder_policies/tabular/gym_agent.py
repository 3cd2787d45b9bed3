"""One Q-learning agent in a Gymnasium environment, which is stepped in Python."""

import numpy as np

from sonder_envs.discrete import DiscreteEnv
from sonder_policies.tabular.experience import Recorder
from sonder_policies.tabular.settings import Learning, Sharing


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
            action = self._choose(table[state].tolist(), epsilon)
            next_state, reward, terminated, truncated = self.env.step(action)
            onward = 0 if terminated else self.learning.discount * max(table[next_state].tolist())
            table[state, action] += rate * (reward + onward - table[state, action])
            self.recorder.record(trial, state, action, reward, next_state, terminated)
            state, earned, steps = next_state, earned + reward, steps + 1
        return earned, steps, terminated

    def _choose(self, values: list[float], epsilon: float) -> int:
        explores, luck = self._random.random(2).tolist()
        best = max(values)
        if explores < epsilon:
            return int(luck * len(values))
        if self.learning.temperature:
            odds = np.exp((np.array(values) - best) / self.learning.temperature).cumsum()
            return int(odds.searchsorted(luck * odds[-1]))
        tied = [action for action, value in enumerate(values) if value == best]
        return tied[int(luck * len(tied))]
