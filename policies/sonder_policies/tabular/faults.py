"""Faulty peers, to test whom a rule trusts.

Other controls and a broken sensor only rename an agent's actions or states, and Q-learning does not
depend on names. So they are applied where the agent meets the service, and no kernel knows of them.
"""

from collections.abc import Sequence

import numpy as np

from sonder_policies.tabular.experience import Experience
from sonder_policies.tabular.settings import FaultKind

FALSE_SHARE = 0.1


class Fault:
    """`rows` are the states in which it shows, as lists of neighbours. Tables have a seed axis."""

    def __init__(
        self, kind: FaultKind, agent: int, rows: Sequence[np.ndarray], shape: tuple[int, int]
    ) -> None:
        self.kind, self.agent, self.inside = kind, agent, np.zeros(shape[0], bool)
        # What the agent calls each state, and each action in it.
        self.state, self.action = np.arange(shape[0]), np.indices(shape)[1]
        for row in rows:
            self.inside[row] = True
            if kind == "sensor":
                self.state[row] = np.roll(row, -1)
            elif kind == "controls":
                self.action[row] = np.roll(self.action[row], 1, axis=1)

    def sent(
        self, table: np.ndarray, seen: Experience, seeds: Sequence[int]
    ) -> tuple[np.ndarray, Experience]:
        """The table and the experience as the service gets them."""
        if self.kind == "reports":
            return self._falsified(table, seen, seeds)
        state, target = seen.state % len(self.state), seen.next_state % len(self.state)
        return self._renamed(table), seen._replace(
            state=seen.state - state + self.state[state],
            action=self.action[state, seen.action],
            next_state=seen.next_state - target + self.state[target],
            masked=None if seen.masked is None else self._renamed(seen.masked),
        )

    def received(self, table: np.ndarray) -> np.ndarray:
        return table[:, self.state[:, None], self.action]

    def _renamed(self, table: np.ndarray) -> np.ndarray:
        renamed = np.empty_like(table)
        renamed[:, self.state[:, None], self.action] = table
        return renamed

    def _falsified(
        self, table: np.ndarray, seen: Experience, seeds: Sequence[int]
    ) -> tuple[np.ndarray, Experience]:
        """Some of the actions that it tried are said to have gone as its best move did."""
        table, source = table.copy(), np.arange(len(seen.count))
        run_of, state = np.divmod(seen.state, len(self.state))
        for run, seed in enumerate(seeds):
            chosen = np.random.default_rng([seed, self.agent]).random(table.shape[1:]) < FALSE_SHARE
            if len(own := np.flatnonzero(run_of == run)):
                false = own[chosen[state[own], seen.action[own]] & self.inside[state[own]]]
                source[false] = own[seen.reward[own].argmax()]
                table[run, state[false], seen.action[false]] = table[run].max()
        return table, seen._replace(
            reward=seen.reward[source],
            next_state=seen.next_state[source],
            terminated=seen.terminated[source],
        )
