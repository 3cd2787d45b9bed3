"""All that can be said of one other agent."""

from typing import NamedTuple

import torch

from sonder_policies.dqn import Batch, QNetwork
from sonder_policies.explaining import prediction
from sonder_policies.explaining.analogy import Analogy, tested_analogy
from sonder_policies.explaining.rewards import Estimate, event_estimates
from sonder_policies.explaining.samples import decisions_of, evidence_of, fresh_play
from sonder_policies.imagination.base import Imagination
from sonder_policies.inference.base import Inference
from sonder_policies.model import Model
from sonder_policies.problem import Problem


class Findings(NamedTuple):
    analogy: Analogy | None
    """None for a model that imagines nothing."""
    moves: int
    predictions: dict[str, prediction.Prediction]
    rewards: dict[str, Estimate]


def examine(
    imagination: Imagination,
    inference: Inference,
    q: QNetwork,
    *,
    practice: Batch,
    held_out: Batch,
    evidence: Batch,
) -> Findings:
    """`practice` holds the decisions on which the free classifier trains."""
    task = imagination.task
    free = prediction.free_classifier(task, imagination.settings, practice, held_out)
    return Findings(
        analogy=tested_analogy(imagination, q, held_out) if imagination.imagines else None,
        moves=held_out["action"].numel(),
        predictions={
            "model": prediction.score(imagination.logits(q, held_out), held_out),
            "chance": prediction.chance(held_out),
            "free classifier": prediction.score(free, held_out),
        },
        rewards=event_estimates(
            inference.estimate(imagination, q, evidence), evidence, task.events
        ),
    )


@torch.no_grad()
def examine_fresh_play(model: Model, problem: Problem) -> dict[str, Findings]:
    """The findings on each other agent, for a model of one seed."""
    emote, inference = model.emote, model.inference
    assert emote is not None and inference is not None
    practice, held_out = (fresh_play(model, problem, use) for use in ("practice", "held out"))
    return {
        name: examine(
            imagination,
            inference,
            emote.q_copy,
            practice=decisions_of(practice, imagination.seat),
            held_out=decisions_of(held_out, imagination.seat),
            evidence=evidence_of(held_out, imagination.seat, inference),
        )
        for name, imagination in zip(emote.names, emote, strict=True)
    }
