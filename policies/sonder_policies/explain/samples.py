"""Fresh moves of the other agents, for one seed. Each row's `source` is its world."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from sonder_envs.arrays import Array
from sonder_envs.rollout import Rollout
from sonder_envs.spec import EnvSpec
from sonder_policies.collection.collector import Collector
from sonder_policies.data.batches import Batch, as_batch
from sonder_policies.emote.imagining import decisions_in
from sonder_policies.emote.model import Model
from sonder_policies.emote.rewards import evidence_about
from sonder_policies.inference.base import Inference
from sonder_policies.problem import Problem
from sonder_policies.rng import episode_keys, stream, uniform
from sonder_policies.torch_rng import seeded_for_own_parts

WORLDS, ROUNDS = 128, 160
# Where observations are very large, fewer worlds play.
MOST_BYTES, FEWEST_WORLDS = 2**29, 8
BLOCK_FEATURES = 2**20
# A considerate learner that never slipped would show no harm to explain.
EPSILON = 0.25


def fresh_play(model: Model, problem: Problem, purpose: str) -> Rollout:
    seed, fit = model.settings.seed, MOST_BYTES // (ROUNDS * problem.round_bytes)
    count = min(WORLDS, max(FEWEST_WORLDS, fit))
    actor = model.learner.actor(count)
    actor.explore(EPSILON, stream(seed, purpose, 1).random((ROUNDS, count)))
    collector = Collector(problem, episode_keys(seed, purpose, count), {model.task.learner: actor})
    with seeded_for_own_parts(model.settings, purpose, 2):
        return collector.play(ROUNDS, moves=True)


def exploring_play(model: Model, rollouts: int) -> Iterator[Rollout]:
    """Of every seed at once, each rollout as large as one in training."""
    settings = model.settings
    keys = np.concatenate([episode_keys(s, "fresh", settings.worlds) for s in settings.seed_list])
    actor = model.learner.actor(len(keys))
    collector = Collector(model.problem, keys, {model.task.learner: actor})
    for number in range(rollouts):
        draws = uniform(settings.seed_list, "fresh", number + 1, settings.worlds, settings.rollout)
        actor.explore(EPSILON, np.ascontiguousarray(draws.reshape(len(keys), -1).T))
        with seeded_for_own_parts(settings, "fresh", number):
            yield collector.play(settings.rollout, moves=True)


def in_blocks(function: Callable[[Batch], Tensor], batch: Batch, task: EnvSpec) -> Tensor:
    """A function of each row by itself. The features of all rows at once can take gigabytes."""
    size, rows = max(1, BLOCK_FEATURES // sum(task.observation.sizes)), batch["valid"].shape[1]
    # Written in place: small results kept between large temporaries would fragment the heap.
    results = torch.empty(0)
    for first in range(0, rows, size):
        block = function({name: values[:, first : first + size] for name, values in batch.items()})
        if not first:
            results = block.new_empty(len(block), rows, *block.shape[2:])
        results[:, first : first + size] = block
    return results


def sample(rows: dict[str, Array], kept: Array) -> Batch:
    """The kept rows, as a batch of one seed."""
    chosen = {name: array[kept][None] for name, array in rows.items()}
    return as_batch(chosen | {"valid": np.ones((1, kept.sum()), bool)})


def _by_world(rows: dict[str, Array], kept: Array) -> Batch:
    return sample(rows | {"source": np.indices(kept.shape)[1]}, kept)


def decisions_of(rollout: Rollout, seat: int) -> Batch:
    return _by_world(*decisions_in(rollout, seat, moves_only=True))


def evidence_of(rollout: Rollout, seat: int, inference: Inference) -> Batch:
    return _by_world(*evidence_about(inference, rollout, seat))
