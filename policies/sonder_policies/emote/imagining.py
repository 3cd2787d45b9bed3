"""Fitting each other agent's imagination to the decisions that it was seen to make."""

from collections.abc import Iterator

import numpy as np
import torch

from sonder_envs.rollout import Rollout, Sample
from sonder_envs.spec import Grid
from sonder_policies.clock import Clock
from sonder_policies.data.batches import Batch
from sonder_policies.data.device_rollout import device_of, hosted
from sonder_policies.data.episode_replay import EpisodeReplay
from sonder_policies.emote.module import Emote
from sonder_policies.imagination.base import Imagination
from sonder_policies.interfaces import Metrics, Observer
from sonder_policies.layers import QNetwork
from sonder_policies.learners.backends.cuda.storage import computed_on
from sonder_policies.settings import TrainingSettings
from sonder_policies.trainer import Trainer

DECISIONS_PER_STATUS, DECISIONS_PER_EPISODE = 3072, 16
REFRESH_EVERY = 8192


def refresh_is_due(clock: Clock) -> bool:
    """Whether it is time for a new copy of the selfish Q, and new inferred rewards."""
    return clock.due(REFRESH_EVERY) or clock.due(clock.settings.search_every)


def decisions_in(rollout: Rollout, seat: int, moves_only: bool) -> Sample:
    """With `moves_only`, on a grid, a decision is a choice among the ways to go, given that it
    went."""
    rows, kept = rollout.decisions(seat)
    if moves_only and isinstance(grid := rollout.task.observation, Grid):
        rows["legal"] = rows["legal"] & np.any(grid.steps, axis=1)
        kept = kept & (rows["legal"].sum(-1) > 1)
    # A blocked move says nothing of what the agent values.
    return rows, kept & np.take_along_axis(rows["legal"], rows["action"][..., None], -1)[..., 0]


def _refitted(imagination: Imagination, q: QNetwork, decisions: Batch) -> dict[str, torch.Tensor]:
    imagination.refit(q, decisions)
    return imagination.state_dict()


class ImaginationObserver(Observer):
    def __init__(self, emote: Emote, selfish: QNetwork, settings: TrainingSettings) -> None:
        self.emote, self._selfish = emote, selfish
        # Both statuses are kept in equal number, however rarely the learner presses the button.
        room = DECISIONS_PER_STATUS, 2, settings.worlds, DECISIONS_PER_EPISODE
        self.decisions = [EpisodeReplay(settings.seeds, *room) for _ in emote]
        self._device: torch.device | None = None
        self.trainer = Trainer("emote", emote, settings, 1 / 8, self._minibatches)

    def observe(self, rollout: Rollout, clock: Clock) -> None:
        view, self._device, rollout = rollout.task.observation, device_of(rollout), hosted(rollout)
        for imagination, replay in zip(self.emote, self.decisions, strict=True):
            rows, kept = decisions_in(rollout, imagination.seat, imagination.moves_only)
            flagged = isinstance(view, Grid) and view.flags
            status = rows["observation"][..., rollout.task.grid.status] if flagged else 0
            name = f"decisions/{imagination.seat}"
            replay.keep(name, (rows, kept), status, rollout.steps.ended, clock)

    def update(self, clock: Clock) -> Metrics:
        metrics = self.trainer.update(clock)
        return metrics | self._refresh(clock) if refresh_is_due(clock) else metrics

    @torch.no_grad()
    def _refresh(self, clock: Clock) -> Metrics:
        emote, trainer = self.emote, self.trainer
        emote.q_copy.load_state_dict(self._selfish.state_dict())
        if clock.due(clock.settings.search_every):
            for imagination, replay in zip(emote, self.decisions, strict=True):
                given = imagination, emote.q_copy, replay.everything()
                imagination.load_state_dict(computed_on(self._device, _refitted, *given))
        if trainer.optimizer.weights:
            return {}
        return trainer.tagged(emote.losses(next(self._minibatches(1, clock))))

    def _minibatches(self, count: int, clock: Clock) -> Iterator[Batch]:
        draws = clock.draws("emote", count, clock.settings.batch)
        for index in range(count):
            each = [replay.sample(draws[:, index]) for replay in self.decisions]
            yield {key: torch.stack([batch[key] for batch in each], 1) for key in each[0]}
