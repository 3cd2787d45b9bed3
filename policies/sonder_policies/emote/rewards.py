"""Inferring each other agent's rewards, by event and for a mean transition."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from sonder_envs.errors import InputError
from sonder_envs.events import amounts_of_bits
from sonder_envs.rollout import Rollout, Sample
from sonder_policies.clock import Clock
from sonder_policies.data.batches import Batch, Losses
from sonder_policies.data.device_rollout import device_of, hosted
from sonder_policies.data.episode_replay import EpisodeReplay
from sonder_policies.data.replay import Replay, VariedReplay
from sonder_policies.emote.imagining import refresh_is_due
from sonder_policies.emote.module import Emote
from sonder_policies.equations import fit_event_weights, mean_and_median
from sonder_policies.inference.base import OWN_GROUPS, Inference
from sonder_policies.inference.events import event_features, event_group
from sonder_policies.interfaces import Metrics, Observer
from sonder_policies.learners.backends.cuda.storage import computed_on
from sonder_policies.trainer import Trainer

EVIDENCE_PER_EVENT, EVIDENCE_PER_ROLLOUT = 512, 64
TRANSITIONS, TRANSITIONS_PER_EPISODE = 4096, 64
OWN_MOVES_PER_GROUP = 2048


def evidence_about(inference: Inference, rollout: Rollout, seat: int) -> Sample:
    """The inference's evidence, with the `amounts` of its events where there are any."""
    rows, kept = inference.evidence(rollout, seat)
    if "amounts" in rows or not inference.task.named_events:
        return rows, kept
    if "events" in rows:
        count = len(inference.task.named_events)
        return rows | {"amounts": amounts_of_bits(rows["events"], count)}, kept
    amounts, present = rollout.event_amounts([seat])
    if kept.shape != present.shape[:2]:
        raise InputError(
            f"the evidence of {inference.settings.inference} needs `amounts`, as "
            "rollout.transitions gives them, unless it has the rows of rollout.decisions"
        )
    return rows | {"amounts": amounts[:, :, 0]}, kept


def estimate(inference: Inference, emote: Any, other: int, evidence: Batch) -> Tensor:
    return inference.estimate(emote and emote[other], emote and emote.q_copy, evidence)


class InferenceTrainer(Trainer):
    def sgd_steps(self, count: int, clock: Clock) -> Losses:
        return self.module.sgd_steps(self.optimizer, self.minibatches(count, clock))


class RewardObserver(Observer):
    """Trains the inference on the learner's own moves, and applies it to the others'."""

    def __init__(self, inference: Inference, emote: Emote | None) -> None:
        self.inference, self.emote = inference, emote
        self.task, settings = inference.task, inference.settings
        seeds, others = settings.seeds, [] if inference.is_given else self.task.others
        # Each event has its own room, so a rare one is not forgotten once the learner avoids it.
        room = EVIDENCE_PER_EVENT, len(self.task.named_events) + 1, EVIDENCE_PER_ROLLOUT
        self.by_event = [Replay(seeds, *room) for _ in others if self.task.named_events]
        sample = TRANSITIONS, 1, settings.worlds, TRANSITIONS_PER_EPISODE
        self.by_episode = [
            EpisodeReplay(seeds, *sample) for _ in others if not self.task.pays_by_event
        ]
        self.own_moves = VariedReplay(seeds, OWN_MOVES_PER_GROUP, OWN_GROUPS)
        minibatches = partial(self.own_moves.minibatches, "inference")
        self._device: torch.device | None = None
        self.trainer = InferenceTrainer("inference", inference, settings, 1 / 8, minibatches)

    def observe(self, rollout: Rollout, clock: Clock) -> None:
        if self.inference.is_given and not self.trainer.optimizer.weights:
            return
        self._device, rollout = device_of(rollout), hosted(rollout)
        inference, ended = self.inference, rollout.steps.ended
        for other, seat in enumerate([] if inference.is_given else self.task.others):
            sample, name = evidence_about(inference, rollout, seat), f"evidence/{seat}"
            if self.by_event:
                self.by_event[other].keep(
                    name, sample, event_group(sample[0]["amounts"]), ended, clock
                )
            if self.by_episode:
                self.by_episode[other].keep(name, sample, 0, ended, clock)
        if self.trainer.optimizer.weights:
            rows, kept = inference.own_moves(rollout)
            self.own_moves.keep("own moves", (rows, kept), inference.own_groups(rows), ended, clock)

    def update(self, clock: Clock) -> Metrics:
        metrics = self.trainer.update(clock)
        if refresh_is_due(clock) and not self.inference.is_given:
            for other in range(len(self.task.others)):
                self._refresh(other)
        return metrics

    @torch.no_grad()
    def _refresh(self, other: int) -> None:
        inference, emote = self.inference, self.emote
        weights, known = inference.weights[:, other].clone(), inference.known[:, other]
        estimated = partial(computed_on, self._device, estimate, inference, emote, other)
        if self.by_event:
            evidence = self.by_event[other].everything()
            events, valid = event_features(evidence["amounts"]), evidence["valid"]
            estimates, count = estimated(evidence), events.shape[-1]
            weights[:, :count] = fit_event_weights(events, estimates, valid)
            known[:, :count] = (events * valid.unsqueeze(-1)).any(1)
        if self.by_episode:
            evidence = self.by_episode[other].everything()
            # Rows of open episodes have weight 0, and count only while there are no others.
            counts = (evidence["weight"] + 1e-12) * evidence["valid"]
            weights[:, -2:] = mean_and_median(estimated(evidence), counts)
            known[:, -2:] = evidence["valid"].any(1, keepdim=True)
        inference.weights[:, other] = emote[other].rescale(weights) if emote else weights
