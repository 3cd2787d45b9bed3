"""The rollouts of training, in which the learner explores."""

from collections.abc import Mapping

import numpy as np

from sonder_envs.arrays import Array
from sonder_envs.rollout import Rollout
from sonder_envs.threads import WORLDS_PER_THREAD, usable_threads
from sonder_envs.vector_env import Actor
from sonder_policies.collection.collector import Collector
from sonder_policies.learners.base import Learner
from sonder_policies.problem import Problem
from sonder_policies.registry import is_team, uses_beta
from sonder_policies.rng import episode_keys, uniform
from sonder_policies.settings import TrainingSettings
from sonder_policies.torch_rng import seeded_for_own_parts


class TrainingCollector(Collector):
    """Every seed's worlds, or part `part` of `parts` of each seed's, with the learner exploring."""

    def __init__(
        self,
        problem: Problem,
        learner: Learner,
        others: Mapping[int, Actor] | None = None,
        part: int = 0,
        parts: int = 1,
    ) -> None:
        self.settings = settings = learner.settings
        self._share = share_of_worlds(settings, part, parts)
        keys = [episode_keys(seed, "training", settings.worlds) for seed in settings.seed_list]
        mine = np.stack(keys)[:, self._share].ravel()
        self._explorers = learner.actors(len(mine), np.tile(self._share, settings.seeds))
        self._watches = settings.inference != "none" or is_team(problem.task)
        self._looks_ahead = uses_beta(settings)
        threads = max(1, min(usable_threads(), len(mine) // WORLDS_PER_THREAD))
        super().__init__(problem, mine, {**(others or {}), **self._explorers}, threads)
        # Long episodes in step would give each rollout one phase of them alone.
        if settings.algorithm == "ppo":
            self.env.stagger(np.tile((self._share + 1) / settings.worlds, settings.seeds))

    def collect(self, rounds_done: int) -> Rollout:
        """The rollout that follows `rounds_done` rounds of each seed."""
        settings = self.settings
        rounds = settings.next_rollout(rounds_done)
        draws = uniform(settings.seed_list, "exploring", rounds_done, rounds, settings.worlds)
        draws = np.ascontiguousarray(draws[..., self._share].swapaxes(0, 1)).reshape(rounds, -1)
        for actor in self._explorers.values():
            actor.explore(epsilon_at(rounds_done, settings), draws)
        with seeded_for_own_parts(settings, f"acting from {self._share[0]}", rounds_done):
            return self.play(rounds, self._watches, self._looks_ahead)


def share_of_worlds(settings: TrainingSettings, part: int, parts: int) -> Array:
    return np.array_split(np.arange(settings.worlds), parts)[part]


def epsilon_at(rounds_done: int, settings: TrainingSettings) -> float:
    progress = rounds_done / max(1, settings.explore * settings.total_rounds)
    return max(settings.final_epsilon, 1 - progress)
