"""Whole episodes of a learner that does not explore."""

import numpy as np

from sonder_envs.arrays import Array
from sonder_policies.collection.collector import Collector
from sonder_policies.learners.base import Learner
from sonder_policies.problem import Problem
from sonder_policies.rng import episode_keys
from sonder_policies.torch_rng import seeded_for_own_parts


def evaluate(learner: Learner, problem: Problem, episodes: int) -> Array:
    """The episodes' outcomes, [seeds, episodes, outcomes], on keys unseen in training."""
    settings = learner.settings
    keys = np.stack([episode_keys(seed, "evaluation", episodes) for seed in settings.seed_list])
    at_once = max(1, problem.worlds_at_once // settings.seeds)
    chunks = [keys[:, start : start + at_once] for start in range(0, episodes, at_once)]
    with seeded_for_own_parts(settings, "evaluating"):
        return np.concatenate([_first_episodes(learner, problem, each) for each in chunks], axis=1)


def _first_episodes(learner: Learner, problem: Problem, keys: Array) -> Array:
    collector = Collector(problem, keys.ravel(), learner.actors(keys.size))
    outcomes = np.zeros((keys.size, len(problem.task.outcomes)))
    playing = np.ones(keys.size, bool)
    while playing.any():
        steps = collector.play(1).steps
        ended = playing & steps.ended[0]
        outcomes[ended] = steps.outcome[0, ended]
        playing &= ~ended
    return outcomes.reshape(*keys.shape, -1)
