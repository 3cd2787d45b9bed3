"""What a recorded player valued, judged with a finished run's own Q."""

from collections.abc import Iterable
from functools import partial

import numpy as np
import torch

from sonder_envs.arrays import Array
from sonder_envs.errors import InputError
from sonder_envs.rollout import Rollout
from sonder_policies.data.batches import Batch
from sonder_policies.emote.imagining import decisions_in
from sonder_policies.emote.model import Model
from sonder_policies.emote.rewards import evidence_about
from sonder_policies.equations import fit_event_weights
from sonder_policies.explain.findings import Findings, examine
from sonder_policies.explain.samples import in_blocks, sample
from sonder_policies.imagination.search import SearchedAnalogy
from sonder_policies.inference.base import Inference
from sonder_policies.inference.bellman import BellmanInversion
from sonder_policies.inference.events import event_features, event_group
from sonder_policies.layers import QNetwork
from sonder_policies.rng import stream
from sonder_policies.threads import use_threads

# Stretches of this many rounds go in turn to the search and to the held-out test.
STRETCH = 8
# More moves than this, of one kind, would sharpen nothing that is reported.
MOST_MOVES = 20_000


class Thinning:
    """An even sample of about MOST_MOVES rows of each group, from rows that come in pieces."""

    def __init__(self, random: np.random.Generator, groups: int) -> None:
        self._random, self._counts = random, np.zeros(groups, int)
        self._rows: dict[str, Array] = {}
        self._rounds = 0

    def add(self, rows: dict[str, Array], kept: Array, groups: Array, rounds: int) -> None:
        self._counts += np.bincount(groups[kept], minlength=len(self._counts))
        chance = MOST_MOVES / self._counts.clip(1)
        luck = np.asarray(self._random.random(kept.shape))
        per_round = max(1, len(kept) // rounds)
        source = (self._rounds + np.arange(len(kept))[:, None] // per_round) // STRETCH
        self._rounds += rounds
        chosen = np.nonzero(kept & (luck < chance[groups]))
        marks: dict[str, Array] = {"source": source, "luck": luck, "group": groups}
        new = {name: array[chosen] for name, array in (rows | marks).items()}
        if old := self._rows:
            stay = np.flatnonzero(old["luck"] < chance[old["group"]])
            new = {name: np.concatenate([old[name][stay], new[name]]) for name in new}
        self._rows = new

    def batch(self) -> Batch:
        rows = {name: array for name, array in self._rows.items() if name not in ("luck", "group")}
        return sample(rows, np.ones(len(rows["source"]), bool))


def sample_recording(model: Model, pieces: Iterable[Rollout], seat: int) -> dict[str, Batch]:
    """The moves to examine: `practice`, `held_out` and `evidence`."""
    random, inference = stream(model.settings.seed, "recording"), _inference(model)
    practice, held_out, evidence = (Thinning(random, len(model.task.events)) for _ in range(3))
    for piece in pieces:
        rows, kept = decisions_in(piece, seat, moves_only=True)
        rounds, turn = len(kept), np.cumsum(kept, axis=0) - 1
        stretch = min(STRETCH, max(1, int(kept.sum()) // 2))
        for half, thinning in enumerate((practice, held_out)):
            thinning.add(rows, kept & (turn // stretch % 2 == half), np.zeros_like(turn), rounds)
        rows, kept = evidence_about(inference, piece, seat)
        evidence.add(rows, kept, event_group(rows["amounts"]), rounds)
    return {
        "practice": practice.batch(),
        "held_out": held_out.batch(),
        "evidence": evidence.batch(),
    }


@torch.no_grad()
def examine_recording(
    model: Model, moves: dict[str, Batch], seat: int
) -> tuple[Findings, dict[str, float]]:
    """Also the reward for each event that it met, by the analogy alone."""
    use_threads(1)
    q = model.emote.q_copy if model.emote else model.learner.online
    if not isinstance(q, QNetwork):
        raise InputError(
            f"this run has no selfish Q to imagine with: {model.settings.algorithm} has a network "
            "of its own; train it under `analogy`"
        )
    imagination = SearchedAnalogy(model.task, model.settings, seat)
    imagination.refit(q, moves["practice"])
    found, evidence = (
        examine(imagination, q, moves["practice"], moves["held_out"]),
        moves["evidence"],
    )
    if not (found.fits and evidence["valid"].numel()):
        return found, {}
    paid = in_blocks(partial(_inference(model).estimate, imagination, q), evidence, model.task)
    events = event_features(evidence["amounts"])
    weights = fit_event_weights(events, paid, evidence["valid"])[0].tolist()
    table = zip(model.task.events, weights, events[0].any(0), strict=True)
    return found, {name: weight for name, weight, is_met in table if is_met}


def _inference(model: Model) -> Inference:
    """A selfish run has no inference of its own, and inverts Bellman's equation."""
    return model.inference or BellmanInversion(model.task, model.settings)
