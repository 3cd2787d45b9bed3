"""What a run has measured so far. Its totals are whole numbers, so batching cannot change them."""

import copy
import hashlib
import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from sonder_cluster.tabular.group import Played
from sonder_cluster.tabular.scenario import Scenario
from sonder_cluster.tabular.script import Trials

ARMS = 2

log = logging.getLogger(__name__)


@dataclass
class Tally:
    """The leading axis of two is the arm: ALONE or SHARED."""

    scored_trials: int
    homes: list[int]  # the start that each agent trains from
    # Summed over seeds.
    training_steps: np.ndarray  # (2, agents, trials before 0)
    test_steps: np.ndarray  # (2, agents, starts, test trials)
    # For each seed, summed over sound agents, starts and the scored trials.
    scored_steps: np.ndarray  # (2, seeds)
    scored_arrivals: np.ndarray  # (2, seeds)
    # For each seed.
    later_steps: np.ndarray  # (2, seeds): the sum over the test trials that are not scored
    home_steps: np.ndarray  # (2, agents, seeds): the sum over scored trials from the agent's home
    optimal_steps: np.ndarray  # (seeds,): the mean over starts and the scored trials
    first_optimum: np.ndarray  # (seeds, starts): that of trial 0
    digests: list[str] = field(default_factory=list)
    # The first seed at trial 0: tables `before` and `after`, `sources`, what is `blocked`, and
    # the fields of a `Trust`.
    first_seed: dict[str, np.ndarray] = field(default_factory=dict)
    moves: int = 0
    unscored: list[int] = field(default_factory=list)  # the agents with faults
    # Seeds in which agents' tasks plainly differed at trial 0, and a pair of them.
    differing_seeds: int = 0
    differing_agents: list[int] = field(default_factory=list)
    # Under `trusted`, the seeds in which each agent's moves were doubted, and its task.
    doubted: list[list[int]] = field(default_factory=list)

    @classmethod
    def empty(cls, scenario: Scenario, seeds: int) -> "Tally":
        agents, starts = len(scenario.trainees()), scenario.starts
        return cls(
            len(scenario.trials.scored_trials),
            [trainee.start for trainee in scenario.trainees()],
            np.zeros((ARMS, agents, -scenario.clock().start), np.int64),
            np.zeros((ARMS, agents, starts, scenario.trials.test), np.int64),
            np.zeros((ARMS, seeds), np.int64),
            np.zeros((ARMS, seeds), np.int64),
            np.zeros((ARMS, seeds), np.int64),
            np.zeros((ARMS, agents, seeds), np.int64),
            np.zeros(seeds),
            np.zeros((seeds, starts)),
            unscored=sorted({*range(agents)} - {*scenario.sound_agents()}),
        )

    def add(self, step: Trials, played: dict[int, Played], seeds: slice) -> None:
        for agent, (trials, steps, arrived) in played.items():
            totals = steps.sum(axis=0, dtype=np.int64)
            self.moves += int(totals.sum())
            for arm in step.arms:
                if step.start is None:
                    # Training trials are negative, so they index from the end.
                    self.training_steps[arm, agent, trials.start : trials.stop or None] += totals
                    continue
                self.test_steps[arm, agent, step.start, trials.start : trials.stop] += totals
                counted = max(0, self.scored_trials - trials.start)
                scored = steps[:, :counted].sum(axis=1, dtype=np.int64)
                if step.start == self.homes[agent]:
                    self.home_steps[arm, agent, seeds] += scored
                if agent in self.unscored:
                    continue
                self.scored_steps[arm, seeds] += scored
                self.later_steps[arm, seeds] += steps[:, counted:].sum(axis=1, dtype=np.int64)
                self.scored_arrivals[arm, seeds] += arrived[:, :counted].sum(axis=1)

    @property
    def scored_per_seed(self) -> int:
        """How many trials each entry of `scored_steps` sums."""
        _, agents, starts, _ = self.test_steps.shape
        return (agents - len(self.unscored)) * starts * self.scored_trials

    def copy(self) -> "Tally":
        """The first seed's arrays, which are large and never written to, are shared."""
        totals = copy.deepcopy(replace(self, first_seed={}, digests=[]))
        return replace(totals, first_seed=dict(self.first_seed), digests=list(self.digests))

    def add_digests(self, by_agent: dict[int, list[bytes]]) -> None:
        for of_agents in zip(*by_agent.values(), strict=True):
            self.digests.append(hashlib.sha256(b"".join(of_agents)).hexdigest())


def with_doubts(earlier: list[list[int]], later: list[list[int]]) -> list[list[int]]:
    return np.add(earlier, later).tolist() if earlier else later


def is_outdated(saved: Mapping[str, Any], plays_otherwise: Callable[[], bool]) -> bool:
    """Whether a checkpoint's seeds would not match those to come. One without `doubted` is from
    before `trusted` asked for evidence of a task, and before action masks were obeyed."""
    if outdated := "doubted" not in saved and plays_otherwise():
        log.warning("These agents have changed since the run stopped, so every seed is run again.")
    return outdated
