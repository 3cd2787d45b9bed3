"""Fresh moves of the other agents, for one seed. Each row's `source` is its world."""

import numpy as np

from sonder_envs.task import Array, Rollout, Task
from sonder_policies.acting import Chooser
from sonder_policies.chance import episode_keys, stream
from sonder_policies.collecting import play
from sonder_policies.dqn import Batch
from sonder_policies.empathy import decisions_in
from sonder_policies.inference.base import Inference
from sonder_policies.model import Model
from sonder_policies.problem import Problem
from sonder_policies.replay import as_batch

WORLDS, ROUNDS = 128, 160
# A considerate learner that never slipped would show no harm to explain.
EPSILON = 0.25


def fresh_play(model: Model, problem: Problem, purpose: str) -> Rollout:
    settings = model.settings
    worlds = problem.worlds(episode_keys(settings.seed, purpose, WORLDS))
    draws = stream(settings.seed, purpose, 1).random((ROUNDS, WORLDS))
    chooser, rollout = Chooser(model.task, settings, WORLDS), worlds.new_rollout(ROUNDS, moves=True)
    return play(model.learner.online, worlds, chooser, rollout, draws, EPSILON)


def sample(rows: dict[str, Array], kept: Array) -> Batch:
    """The kept rows, as a batch of one seed."""
    chosen = {name: array[kept][None] for name, array in rows.items()}
    return as_batch(chosen | {"valid": np.ones((1, kept.sum()), bool)})


def _by_world(rows: dict[str, Array], kept: Array) -> Batch:
    return sample(rows | {"source": np.indices(kept.shape)[1]}, kept)


def decisions_of(rollout: Rollout, seat: int, task: Task) -> Batch:
    return _by_world(*decisions_in(rollout, seat, task, moves_only=True))


def evidence_of(rollout: Rollout, seat: int, inference: Inference) -> Batch:
    return _by_world(*inference.evidence(rollout, seat))
