"""What a recorded player valued, judged with a finished run's own Q."""

import numpy as np
import torch

from sonder_envs.games.recordings import Recording
from sonder_envs.task import Array
from sonder_policies.chance import stream
from sonder_policies.dqn import Batch
from sonder_policies.empathy import decisions_in
from sonder_policies.explaining.findings import Findings, examine
from sonder_policies.explaining.samples import sample
from sonder_policies.imagination.search import SearchedAnalogy
from sonder_policies.inference.bellman import BellmanInversion
from sonder_policies.inference.events import event_group
from sonder_policies.model import Model

# Stretches of this many rounds go in turn to the search and to the held-out test.
STRETCH = 8
# More moves than this, of one kind, would sharpen nothing that is reported.
MOST_MOVES = 20_000


@torch.no_grad()
def examine_recording(model: Model, recording: Recording, seat: int) -> Findings:
    """A selfish run has no inference of its own, and inverts Bellman's equation."""
    task, settings, rollout = model.task, model.settings, recording.rollout
    q = model.emote.q_copy if model.emote else model.learner.online
    inference = model.inference or BellmanInversion(task, settings)
    rounds, random = len(rollout.steps.action), stream(settings.seed, "recording")

    def thinned(rows: dict[str, Array], kept: Array, groups: Array) -> Batch:
        chance = MOST_MOVES / np.bincount(groups[kept], minlength=256).clip(1)
        per_round = max(1, len(kept) // rounds)
        source = np.arange(len(kept))[:, None] // (per_round * STRETCH)
        return sample(
            rows | {"source": source}, kept & (random.random(kept.shape) < chance[groups])
        )

    rows, kept = decisions_in(rollout, seat, task, moves_only=True)
    turn = np.cumsum(kept, axis=0) - 1
    stretch = min(STRETCH, max(1, int(kept.sum()) // 2))
    practice, held_out = (
        thinned(rows, kept & (turn // stretch % 2 == half), np.zeros(kept.shape, int))
        for half in (0, 1)
    )
    imagination = SearchedAnalogy(task, settings, seat)
    imagination.refit(q, practice)
    rows, kept = inference.evidence(rollout, seat)
    evidence = thinned(rows, kept, event_group(rows["events"]))
    return examine(
        imagination, inference, q, practice=practice, held_out=held_out, evidence=evidence
    )
