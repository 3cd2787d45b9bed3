"""All that can be said of one other agent."""

from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from sonder_envs.arrays import Array
from sonder_envs.rollout import Rollout
from sonder_envs.spec import Grid
from sonder_policies.data.batches import Batch
from sonder_policies.emote.model import Model
from sonder_policies.emote.rewards import estimate
from sonder_policies.equations import chance_surprise
from sonder_policies.explain import prediction
from sonder_policies.explain.analogy import Analogy, tested_analogy
from sonder_policies.explain.samples import decisions_of, evidence_of, fresh_play, in_blocks
from sonder_policies.imagination.base import Imagination
from sonder_policies.layers import QNetwork
from sonder_policies.problem import Problem
from sonder_policies.threads import use_threads


class Findings(NamedTuple):
    analogy: Analogy | None
    """None for a model that imagines nothing, or imagines vectors."""
    fits: bool
    """Whether the model predicts held-out moves clearly better than chance."""
    moves: int
    """0 where it was seen too little, and then there are no predictions."""
    predictions: dict[str, prediction.Prediction]
    correlation: float | None = None
    """Without events: of inferred with true rewards, over held-out transitions."""


def examine(imagination: Imagination, q: QNetwork, practice: Batch, held_out: Batch) -> Findings:
    """`practice` holds the decisions on which the free classifier trains."""
    task = imagination.task
    counts = [batch["valid"].numel() for batch in (practice, held_out)]
    if 2 * min(counts) < prediction.FEWEST_MOVES:
        return Findings(None, False, 0, {})
    free = prediction.free_classifier(task, imagination.settings, practice, held_out)
    logits = in_blocks(partial(imagination.logits, q), held_out, task)
    gain = chance_surprise(held_out["legal"]) - prediction.surprise(logits, held_out)
    drawn = imagination.imagines and isinstance(task.observation, Grid)
    analogy = tested_analogy(imagination, q, held_out) if drawn else None
    least = imagination.settings.change_cost
    return Findings(
        analogy=analogy,
        fits=analogy.fits if analogy else prediction.clearly_above(gain, held_out, least),
        moves=held_out["action"].numel(),
        predictions={
            "model": prediction.score(logits, held_out),
            "chance": prediction.chance(held_out),
            "free classifier": prediction.score(free, held_out),
        },
    )


@torch.no_grad()
def examine_fresh_play(model: Model, problem: Problem) -> dict[str, Findings]:
    """The findings on each other agent, for a model of one seed."""
    emote = model.emote
    assert emote is not None
    use_threads(1)
    played, task = fresh_play(model, problem, "practice"), model.task
    practice = {seat: decisions_of(played, seat) for seat in task.others}
    del played
    held_out, findings = fresh_play(model, problem, "held out"), {}
    for name, imagination in zip(emote.names, emote, strict=True):
        seat, q = imagination.seat, emote.q_copy
        found = examine(imagination, q, practice.pop(seat), decisions_of(held_out, seat))
        if found.moves and not task.pays_by_event:
            inferred = _inferred(model, held_out, task.others.index(seat))
            found = found._replace(correlation=_correlation(inferred[0].numpy(), held_out, seat))
        findings[name] = found
    return findings


def _inferred(model: Model, rollout: Rollout, other: int) -> torch.Tensor:
    """The reward that the learner goes by, for each of that agent's transitions."""
    inference, seat = model.inference, model.task.others[other]
    assert inference is not None
    if (beliefs := inference.beliefs) and not beliefs.by_analogy[0, other]:
        amounts = beliefs.amounts(rollout, seat)
        return amounts[:, amounts[0, :, -1] > 0] @ beliefs.gains[0, other]
    evidence = evidence_of(rollout, seat, inference)
    return in_blocks(partial(estimate, inference, model.emote, other), evidence, model.task)


def _correlation(inferred: Array, rollout: Rollout, seat: int) -> float | None:
    true = rollout.true_rewards(seat)[rollout.decisions(seat)[1]]
    return float(np.corrcoef(inferred, true)[0, 1]) if inferred.std() and true.std() else None
