"""Whole episodes of learners that do not explore, beside their own partners or new ones."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from sonder_envs.arrays import Array
from sonder_envs.vector_env import Actor, Turn
from sonder_policies.actors.frozen import make_actor
from sonder_policies.actors.reciprocal import CONSIDERATE, MANNERS
from sonder_policies.collection.collector import Collector
from sonder_policies.learners.base import Learner
from sonder_policies.problem import FrozenNetwork, Problem
from sonder_policies.rng import episode_keys
from sonder_policies.torch_rng import seeded_for_own_parts

Partners = Mapping[int, tuple[str, FrozenNetwork | None]]
"""By seat, a policy as a user names it, and its network if it is one."""


def actors_of(partners: Partners, problem: Problem, worlds: int) -> dict[int, Actor]:
    return {seat: make_actor(*each, problem.task, worlds) for seat, each in partners.items()}


def evaluate(learner: Learner, problem: Problem, episodes: int) -> Array:
    """The episodes' outcomes, [seeds, episodes, outcomes], on keys unseen in training."""
    return evaluate_beside(learner, problem, episodes, {})[0]


def evaluate_beside(
    learner: Learner, problem: Problem, episodes: int, partners: Partners
) -> tuple[Array, dict[int, float]]:
    """Also gives, for each reciprocal seat, the share of its turns in which it was considerate."""
    turns: dict[int, Array] = {}

    def seat(keys: Array) -> Collector:
        actors: dict[int, Any] = learner.actors(keys.size)
        for place, actor in actors.items():
            if place not in partners and learner.settings.reciprocity:
                actor.turns = turns.setdefault(place, np.zeros(len(MANNERS), int))
        return Collector(problem, keys.ravel(), actors | actors_of(partners, problem, keys.size))

    outcomes = _play(learner, problem, episodes, seat)
    return outcomes, {place: each[CONSIDERATE] / each.sum() for place, each in turns.items()}


def evaluate_mixes(learner: Learner, problem: Problem, episodes: int, script: str) -> Array:
    """For a Schelling diagram: [seeds, 2, learning seats], a seat's mean return as the learner's
    agent and as the script, by how many of the other learning seats are the learner's."""
    task, count = problem.task, len(problem.task.learners)
    # Episode e has e % (count + 1) of the learner's agents, in seats that go round.
    numbers = np.arange(episodes * (count + 1))
    kept, first = numbers % (count + 1), numbers // (count + 1)
    is_kept = (np.arange(count) + first[:, None]) % count < kept[:, None]
    chunks = iter(np.split(is_kept, _starts(learner, problem, len(numbers))[1:]))

    def seat(keys: Array) -> Collector:
        collector = Collector(problem, keys.ravel(), learner.actors(keys.size))
        for place, mask in zip(task.learners, np.tile(next(chunks).T, len(keys)), strict=True):
            scripted = make_actor(script, None, task, keys.size)
            collector.actors[place] = _Either(mask, collector.actors[place], scripted)
        return collector

    outcomes = _play(learner, problem, len(numbers), seat)
    returns = outcomes[
        ..., [task.outcomes.index(f"return/{task.agents[s]}") for s in task.learners]
    ]
    beside = kept[:, None] - is_kept
    means = [
        [returns[:, (is_kept == own) & (beside == n)].mean(1) for n in range(count)]
        for own in (1, 0)
    ]
    return np.moveaxis(np.array(means), -1, 0)


class _Either:
    """One actor in the worlds of `mask`, and another in the rest."""

    def __init__(self, mask: Array, one: Actor, another: Actor) -> None:
        self.mask, self.one, self.another, self.memory = mask, one, another, one.memory

    def act(self, turn: Turn) -> Array:
        theirs = self.another.act(turn)
        # A script answers for every world.
        theirs = theirs[turn.worlds] if len(theirs) > len(turn.worlds) else theirs
        return np.where(self.mask[turn.worlds], self.one.act(turn), theirs)


def _starts(learner: Learner, problem: Problem, episodes: int) -> range:
    return range(0, episodes, max(1, problem.worlds_at_once // learner.settings.seeds))


def _play(
    learner: Learner, problem: Problem, episodes: int, seat: Callable[[Array], Collector]
) -> Array:
    settings = learner.settings
    keys = np.stack([episode_keys(seed, "evaluation", episodes) for seed in settings.seed_list])
    chunks = np.split(keys, _starts(learner, problem, episodes)[1:], axis=1)
    with seeded_for_own_parts(settings, "evaluating"):
        return np.concatenate([_first_episodes(seat(each), each.shape) for each in chunks], axis=1)


def _first_episodes(collector: Collector, shape: tuple[int, ...]) -> Array:
    outcomes = np.zeros((np.prod(shape), len(collector.env.task.outcomes)))
    playing = np.ones(len(outcomes), bool)
    while playing.any():
        steps = collector.play(1).steps
        ended = playing & steps.ended[0]
        outcomes[ended] = steps.outcome[0, ended]
        playing &= ~ended
    return outcomes.reshape(*shape, -1)
