"""Two other ways to tell an agent's rewards from the same moves. Neither gives an interval."""

from functools import partial

import numpy as np
import torch

from sonder.experiments.inference_study.field import EVENTS, NEAR
from sonder_envs.arrays import Array, Rows
from sonder_envs.rollout import Rollout
from sonder_policies.emote.imagining import decisions_in
from sonder_policies.emote.model import Model
from sonder_policies.explain.samples import in_blocks, sample
from sonder_policies.imagination.search import SearchedAnalogy
from sonder_policies.values.events import event_names, valued_transitions

# An analogy can only hand out the learner's own rewards, so it is given a wide choice of them.
LEARNERS_TASTE = (1.0, 0.4, -0.4, -1.0, 0.0)
# What a reward of 1 in a taste pays, for each of EVENTS.
PAID = np.array([1, 1, 1, 1, NEAR])


def moves_in(rollout: Rollout) -> Rows:
    """The judged agent's transitions, with `amounts` in the order of EVENTS."""
    rows, kept = valued_transitions(rollout, 0)
    names = event_names(rollout.task)
    rows["amounts"] = rows["amounts"][..., [names.index(event) for event in EVENTS]]
    return {name: array[kept] for name, array in rows.items()}


def by_event_rates(rollout: Rollout, at_random: Rollout) -> Array:
    """How much more often it meets each event than a random agent does, in square roots."""
    own, chance = (np.sqrt(moves_in(each)["amounts"].mean(0)) for each in (rollout, at_random))
    return own - chance


@torch.no_grad()
def by_analogy(rollout: Rollout, learner: Model) -> Array:
    """Searches for the analogy that best explains the moves, and asks what `learner` would have
    been paid for them, so imagined."""
    assert learner.emote is not None and learner.inference is not None
    task, q = learner.task, learner.emote.q_copy
    imagination = SearchedAnalogy(task, learner.settings, task.others[0])
    imagination.refit(q, sample(*decisions_in(rollout, 0, moves_only=True)))
    rows, kept = learner.inference.evidence(rollout, 0)
    scenes = sample({"scene": rows["scene"]}, kept)
    paid = in_blocks(partial(learner.inference.estimate, imagination, q), scenes, task)[0]
    amounts = moves_in(rollout)["amounts"]
    design = np.column_stack([amounts, np.ones(len(amounts))])
    return np.linalg.lstsq(design, paid.numpy())[0][:-1] / PAID
