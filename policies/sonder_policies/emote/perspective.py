"""`perspective`'s part of the training loop: measuring the others, and acting on that."""

from collections.abc import Iterator

import numpy as np
import torch

from sonder_envs.rollout import Rollout
from sonder_policies.clock import Clock
from sonder_policies.data.device_rollout import device_of, hosted
from sonder_policies.emote.answers import Answer
from sonder_policies.emote.imagining import decisions_in, refresh_is_due
from sonder_policies.emote.model import Model
from sonder_policies.emote.payoffs import batch_for
from sonder_policies.equations import chance_surprise, cross_entropy
from sonder_policies.interfaces import Metrics, Observer
from sonder_policies.learners.backends.cuda.storage import computed_on
from sonder_policies.values.beliefs import Beliefs
from sonder_policies.values.measuring import measuring

# The share of the run over which the others are measured. The learner still explores by then.
MEASURING = 0.15
# In rounds. An answer costs milliseconds for each seed, and changes slowly.
ANSWER_EVERY = 32_768
STANDARD_ERRORS = 3


class ValuesObserver(Observer):
    """All its state is in the model's `Beliefs`."""

    def __init__(self, model: Model, beliefs: Beliefs) -> None:
        self.model, self.beliefs = model, beliefs
        self._work: Iterator[float] | None = None
        self._done = 0.0

    def observe(self, rollout: Rollout, clock: Clock) -> None:
        self.beliefs.observe(rollout)
        self._device = device_of(rollout)
        if refresh_is_due(clock):
            self._latest = hosted(rollout)

    def update(self, clock: Clock) -> Metrics:
        settings, beliefs = clock.settings, self.beliefs
        due = clock.rounds / (MEASURING * settings.total_rounds)
        self._work = self._work or measuring(
            beliefs, self.model.problem, settings.seeds, self._device
        )
        while self._done < (1 if beliefs.is_in_use.all() else min(due, 1)):
            self._done = next(self._work, 1.0)
        # Until all are done, how many are depends on the cores.
        just_measured = due >= 1 and not beliefs.is_in_use.all()
        beliefs.is_in_use |= due >= 1
        if refresh_is_due(clock):
            score_analogy(self.model, beliefs, [self._latest], self._device)
        if just_measured or clock.due(min(ANSWER_EVERY, max(1, settings.total_rounds // 16))):
            for answer in answers_of(self.model, beliefs, int(beliefs.is_in_use.sum())):
                answer.act_on()
        return {}


@torch.no_grad()
def score_analogy(
    model: Model, beliefs: Beliefs, rollouts: list[Rollout], device: torch.device | None = None
) -> None:
    """Sets `analogy_gain`, from moves that the imagination has not trained on."""
    assert model.emote is not None
    for other, imagination in enumerate(model.emote):
        gains, counted = [], []
        for rollout in rollouts:
            rows, kept = decisions_in(rollout, imagination.seat, moves_only=True)
            rows |= {"action": rows["action"].clip(0), "kept": kept}
            moves = batch_for(model, rows)
            logits = computed_on(
                device, type(imagination).logits, imagination, model.emote.q_copy, moves
            )
            chance = chance_surprise(moves["legal"])
            gain = chance - cross_entropy(logits, moves["legal"], moves["action"])
            gains.append(torch.where(moves["kept"], gain, 0))
            counted.append(moves["kept"])
        gain, count = torch.cat(gains, 1), torch.cat(counted, 1).sum(1).clamp_min(1)
        mean, error = gain.sum(1) / count, gain.square().sum(1).sqrt() / count
        is_clear = (mean > STANDARD_ERRORS * error) & (mean > model.settings.change_cost)
        beliefs.analogy_gain[:, other] = torch.where(is_clear, mean, 0)


def answers_of(model: Model, beliefs: Beliefs, measured: int) -> Iterator[Answer]:
    """The first `measured` seeds have evidence of their own, and the rest take the last one's."""
    assert model.inference is not None and model.emote is not None
    for seed, other in np.ndindex(*beliefs.is_measured.shape):
        found = beliefs.evidence(min(seed, measured - 1), other) if measured else None
        yield Answer(beliefs, model.inference, model.emote, (seed, other), found)
