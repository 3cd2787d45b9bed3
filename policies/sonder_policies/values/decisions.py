"""Watching an agent's decisions. It imports no torch, so that a mistake shows at once."""

from collections.abc import Callable, Iterable, Iterator, Mapping

import numpy as np

from sonder_envs.arrays import Rows
from sonder_envs.rollout import Rollout
from sonder_envs.vector_env import Actor
from sonder_policies.actors.frozen import RandomActor
from sonder_policies.collection.collector import Collector
from sonder_policies.problem import Problem
from sonder_policies.rng import episode_keys
from sonder_policies.values.events import ways_to_go

Actors = Callable[[int], Mapping[int, Actor]]
"""For a number of worlds, the actors of the seats that do not play the problem's own policies.
A learning seat has none, and so moves at random unless it is given one."""

WATCHED_WORLDS, MOST_ROUNDS_A_DECISION = 8, 50


def watch(problem: Problem, actors: Actors, seed: int) -> Iterator[Rollout]:
    """Fresh play, without end."""
    keys = episode_keys(seed, "watching", WATCHED_WORLDS)
    at_random = dict.fromkeys(problem.task.learners, RandomActor())
    collector = Collector(problem, keys, {**at_random, **actors(WATCHED_WORLDS)})
    while True:
        yield collector.play(32, moves=True)


def choices_in(rollouts: Iterable[Rollout], seat: int, count: int | None = None) -> Rows:
    """The seat's legal moves where it had a choice, in order of play; with `count`, so many."""
    parts: list[Rows] = []
    found = rounds = 0
    for rollout in rollouts:
        rows, kept = rollout.decisions(seat)
        rows["legal"] = ways_to_go(rollout.task, rows)
        allowed = np.take_along_axis(rows["legal"], rows["action"][..., None], -1)[..., 0]
        kept = kept & allowed & (rows["legal"].sum(-1) > 1)
        parts.append({name: array[kept] for name, array in rows.items()})
        found, rounds = found + kept.sum(), rounds + rollout.steps.action.size
        if count and (found >= count or rounds >= MOST_ROUNDS_A_DECISION * count):
            break
    return {name: np.concatenate([part[name] for part in parts])[:count] for name in parts[0]}
