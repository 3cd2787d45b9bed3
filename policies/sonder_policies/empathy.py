"""Steps 2 to 4 of the loop: watching the others, inferring their rewards, and weighing them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sonder_envs.errors import InputError
from sonder_envs.task import Array, Grid, Moves, Rollout, Task
from sonder_policies.chance import uniform
from sonder_policies.dqn import Batch
from sonder_policies.episode_replay import EpisodeReplay
from sonder_policies.equations import fit_event_weights, mean_and_median, selfishness, state_value
from sonder_policies.inference.events import GROUPS, event_features, event_group, merge_events
from sonder_policies.inference.own_reward import OwnReward
from sonder_policies.model import Model
from sonder_policies.parts import load_part
from sonder_policies.replay import Replay, Rows, VariedReplay, as_batch, by_seed
from sonder_policies.weighting import Payoffs, event_payoffs

DECISIONS_PER_STATUS = 3072
EVIDENCE_PER_EVENT = 512
OWN_MOVES_PER_EVENT = 2048
TRANSITIONS = 4096
DECISIONS_PER_EPISODE, TRANSITIONS_PER_EPISODE = 16, 64


def decisions_in(
    rollout: Rollout, seat: int, task: Task, moves_only: bool
) -> tuple[dict[str, Array], Array]:
    """A seat's decisions, [rounds, worlds, ...], and which of them count.

    With `moves_only`, on a grid, a decision is a choice among the ways to go, given that it went.
    """
    keys = ("observation", "legal", "action")
    rows = {key: getattr(rollout.moves, key)[:, :, seat] for key in keys}
    kept = rows["action"] >= 0
    if moves_only and isinstance(task.observation, Grid):
        rows["legal"] = rows["legal"] & np.any(task.grid.steps, axis=1)
        kept = kept & (rows["legal"].sum(-1) > 1)
    # A blocked move says nothing of what the agent values.
    return rows, kept & np.take_along_axis(rows["legal"], rows["action"][..., None], -1)[..., 0]


class Empathy:
    """Keeps what the learner saw of the others, and applies the model's parts to it."""

    def __init__(self, model: Model) -> None:
        assert model.inference is not None
        self.model, self.inference = model, model.inference
        self.task, self.settings = model.task, model.settings
        self.weighting = load_part(self.settings, "weighting")(self.task, self.settings)
        seeds, worlds = self.settings.seeds, self.settings.worlds
        # Both statuses are kept in equal number, however rarely the learner presses the button.
        self.decisions = [
            EpisodeReplay(seeds, DECISIONS_PER_STATUS, 2, worlds, DECISIONS_PER_EPISODE)
            for _ in self.task.others
        ]
        self.evidence: dict[int, Replay] = {}
        # The oracle has a game's table of rewards from the start.
        if model.emote is not None or not self.task.has_events:
            self.evidence = {
                seat: Replay(seeds, EVIDENCE_PER_EVENT, GROUPS, 64)
                if self.task.has_events
                else EpisodeReplay(seeds, TRANSITIONS, 1, worlds, TRANSITIONS_PER_EPISODE)
                for seat in self.task.others
            }
        self.own_moves = VariedReplay(seeds, OWN_MOVES_PER_EVENT, 2 * GROUPS)
        self.outcomes = Replay(seeds, 4 * TRANSITIONS)

    def replays(self) -> list[Replay]:
        return [*self.decisions, *self.evidence.values(), self.own_moves, self.outcomes]

    def watch(self, rollout: Rollout, counter: int) -> None:
        task, kept_rows = self.task, []
        for imagination, replay in zip(self.model.emote or (), self.decisions, strict=False):
            rows, kept = decisions_in(rollout, imagination.seat, task, imagination.moves_only)
            status = rows["observation"][..., task.grid.status] if task.has_events else 0
            kept_rows.append((f"decisions/{imagination.seat}", replay, rows, kept, status))
        for seat, replay in self.evidence.items():
            rows, kept = self.inference.evidence(rollout, seat)
            groups = event_group(rows["events"]) if task.has_events else 0
            kept_rows.append((f"evidence/{seat}", replay, rows, kept, groups))
        if isinstance(self.inference, OwnReward):
            rows, kept = self.inference.evidence(rollout, task.learner)
            groups = self.inference.own_groups(rows)
            kept_rows.append(("own moves", self.own_moves, rows, kept, groups))
        if self.model.foresight:
            rows = self.model.foresight.experience(rollout)
            kept_rows.append(("outcomes", self.outcomes, rows, rollout.steps.ended | True, 0))
        for name, replay, rows, kept, groups in kept_rows:
            groups = by_seed(
                np.where(kept, np.asarray(groups, np.int8), np.int8(-1)), self.settings.seeds
            )
            draws = uniform(self.settings.seed_list, f"keeping {name}", counter, groups.shape[1])
            if isinstance(replay, EpisodeReplay):
                ended, steps = np.zeros(kept.shape, bool), rollout.steps
                last_rows = (np.arange(len(steps.ended)) + 1) * len(kept) // len(steps.ended) - 1
                np.logical_or.at(ended, last_rows.clip(0), steps.ended)
                ended = by_seed(ended, self.settings.seeds)
                replay.add_episodes(self._by_seed(rows), groups, ended, draws)
            else:
                replay.add_grouped(self._by_seed(rows), groups, draws)

    def _by_seed(self, rows: Rows) -> Rows:
        return {key: by_seed(array, self.settings.seeds) for key, array in rows.items()}

    def batches(self, name: str, count: int, counter: int) -> Iterator[Batch]:
        """Minibatches for the model's `emote`, `inference` or `foresight`."""
        draws = uniform(self.settings.seed_list, name, counter, count, self.settings.batch)
        for index in range(count):
            if name == "emote":
                each = [replay.sample(draws[:, index]) for replay in self.decisions]
                yield {key: torch.stack([batch[key] for batch in each], 1) for key in each[0]}
            else:
                replay = self.own_moves if name == "inference" else self.outcomes
                yield replay.sample(draws[:, index])

    @torch.no_grad()
    def refit_imaginations(self) -> None:
        if emote := self.model.emote:
            for imagination, replay in zip(emote, self.decisions, strict=True):
                imagination.refit(emote.q_copy, replay.everything())

    @torch.no_grad()
    def infer(self) -> None:
        """Regresses the estimated rewards on each other agent's events."""
        emote, inference = self.model.emote, self.inference
        for other, replay in enumerate(self.evidence.values()):
            evidence = replay.everything()
            estimates, valid = self._estimate(other, evidence), evidence["valid"]
            if self.task.has_events:
                events = event_features(evidence["events"], evidence.get("repeats"))
                weights = fit_event_weights(events, estimates, valid)
                inference.known[:, other] = (events * valid.unsqueeze(-1)).any(1)
            else:
                # Rows of open episodes have weight 0, and count only while there are no others.
                weights = mean_and_median(estimates, (evidence["weight"] + 1e-12) * valid)
                inference.known[:, other] = valid.any(1, keepdim=True)
            inference.weights[:, other] = emote[other].rescale(weights) if emote else weights

    def _estimate(self, other: int, evidence: Batch) -> Tensor:
        emote: Any = self.model.emote
        return self.inference.estimate(emote and emote[other], emote and emote.q_copy, evidence)

    @torch.no_grad()
    def payoffs(self, rollout: Rollout) -> Payoffs:
        steps, moves, _ = rollout
        weights, known = self.inference.weights, self.inference.known
        if isinstance(moves, Moves):
            merged = merge_events(moves.events[..., self.task.others], 2)
            events = event_features(
                *(torch.from_numpy(by_seed(a, self.settings.seeds)) for a in merged)
            )
            inferred, gains = event_payoffs(events, weights, known)
        else:
            inferred, present = self._per_transition(rollout)
            gains = (inferred - weights[:, None, :, -1]) * (present & known[:, None, :, -1])
        own = as_batch(self._by_seed({"own": steps.reward}))["own"]
        return Payoffs(
            own, inferred, gains, self._beta(rollout) if self.weighting.uses_beta else None
        )

    def considerate_reward(self, payoffs: Payoffs) -> Array:
        reward, shape = self.weighting.reward(payoffs), payoffs.own.shape
        # The kernels trust its size, and a weighting may be a user's own.
        if reward.shape[:2] != shape or reward.numel() != shape.numel():
            raise InputError(
                f"the weighting {self.settings.weighting} gave rewards shaped "
                f"{list(reward.shape)}, not [seeds, rows], which is {list(shape)}"
            )
        return reward.float().numpy()

    def _per_transition(self, rollout: Rollout) -> tuple[Tensor, Tensor]:
        """The others' estimated rewards, and where they completed a transition."""
        estimates, present = [], []
        for other, seat in enumerate(self.task.others):
            rows, kept = self.inference.evidence(rollout, seat)
            batch = as_batch(self._by_seed(rows | {"kept": kept}))
            estimates.append(self._estimate(other, batch) * batch["kept"])
            present.append(batch["kept"])
        return torch.stack(estimates, -1), torch.stack(present, -1)

    def _beta(self, rollout: Rollout) -> Tensor:
        emote, foresight, (steps, _, prospects) = self.model.emote, self.model.foresight, rollout
        assert emote is not None
        if prospects is not None:
            ahead = as_batch(self._by_seed(prospects._asdict()))
        else:
            assert foresight is not None
            ahead = foresight.prospects(as_batch(self._by_seed(foresight.experience(rollout))))

        def values(seat: int, q: Tensor) -> Tensor:
            legal = ahead["legal"][:, :, :, seat]
            return state_value(q.reshape(legal.shape), legal) * ~ahead["over"][..., seat]

        views = ahead["observation"].flatten(1, 2)
        own = values(self.task.learner, emote.q_copy(views[:, :, self.task.learner]))
        others = [values(m.seat, m.other_q(emote.q_copy, views[:, :, m.seat])) for m in emote]
        choice = as_batch(self._by_seed({"legal": steps.legal, "action": steps.action}))
        return selfishness(torch.stack(others).mean(0), own, choice["legal"], choice["action"])
