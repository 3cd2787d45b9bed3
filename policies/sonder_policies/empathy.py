"""Steps 2 to 4 of the loop: watching the others, inferring their rewards, and weighing them."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from sonder_envs.task import Array, Rollout
from sonder_policies.chance import uniform
from sonder_policies.dqn import Batch
from sonder_policies.equations import fit_event_weights, selfishness, state_value
from sonder_policies.inference.events import GROUPS, event_features, event_group
from sonder_policies.model import Model
from sonder_policies.parts import load_part
from sonder_policies.replay import Replay, as_batch, by_seed
from sonder_policies.weighting import Payoffs, event_gains

DECISIONS_PER_STATUS = 3072
EVIDENCE_PER_EVENT = 512
OWN_MOVES_PER_EVENT = 2048


def decisions_in(rollout: Rollout, seat: int) -> tuple[dict[str, Array], Array]:
    """A seat's decisions, [rounds, worlds, ...], and which of them count."""
    keys = ("observation", "legal", "action")
    rows = {key: getattr(rollout.moves, key)[:, :, seat] for key in keys}
    # A blocked move says nothing of what the agent values.
    legal = np.take_along_axis(rows["legal"], rows["action"][..., None], -1)[..., 0]
    return rows, (rows["action"] >= 0) & legal


class Empathy:
    """Keeps what the learner saw of the others, and applies the model's parts to it."""

    def __init__(self, model: Model) -> None:
        assert model.inference is not None
        self.model, self.inference = model, model.inference
        self.task, self.settings = model.task, model.settings
        self.weighting = load_part(self.settings, "weighting")(self.task, self.settings)
        seeds = self.settings.seeds
        # Both statuses are kept in equal number, however rarely the learner presses the button.
        self.decisions = [Replay(seeds, DECISIONS_PER_STATUS, 2, 128) for _ in self.task.others]
        self.evidence = {s: Replay(seeds, EVIDENCE_PER_EVENT, GROUPS, 64) for s in self.task.others}
        if hasattr(self.inference, "losses"):
            self.evidence[self.task.learner] = Replay(seeds, OWN_MOVES_PER_EVENT, GROUPS, 128)

    def replays(self) -> list[Replay]:
        return [*self.decisions, *self.evidence.values()]

    def watch(self, rollout: Rollout) -> None:
        grid, seeds = self.task.observation, self.settings.seeds
        if self.model.emote is not None:
            for seat, replay in zip(self.task.others, self.decisions, strict=True):
                rows, kept = decisions_in(rollout, seat)
                status = rows["observation"][..., grid.status].astype(np.int8) if grid.flags else 0
                groups = by_seed(np.where(kept, status, -1), seeds)
                replay.add({key: by_seed(array, seeds) for key, array in rows.items()}, groups)
        if self.inference.estimates:
            for seat, replay in self.evidence.items():
                rows, kept = self.inference.evidence(rollout, seat)
                groups = by_seed(event_group(rows["events"], kept), seeds)
                replay.add({key: by_seed(array, seeds) for key, array in rows.items()}, groups)

    def batches(self, name: str, count: int, counter: int) -> Iterator[Batch]:
        """Minibatches for the model's `emote` or its `inference`."""
        settings = self.settings
        for draws in uniform(settings.seed_list, name, counter, count, settings.batch).swapaxes(
            0, 1
        ):
            if name == "inference":
                yield self.evidence[self.task.learner].sample(draws)
            else:
                each = [replay.sample(draws) for replay in self.decisions]
                yield {key: torch.stack([batch[key] for batch in each], 1) for key in each[0]}

    @torch.no_grad()
    def refit_imaginations(self) -> None:
        if emote := self.model.emote:
            for imagination, replay in zip(emote, self.decisions, strict=True):
                imagination.refit(emote.q_copy, replay.everything())

    @torch.no_grad()
    def infer(self) -> None:
        """Regresses the estimated rewards on each other agent's events."""
        emote = self.model.emote
        for other, imagination in enumerate(emote or ()):
            assert emote is not None
            evidence = self.evidence[imagination.seat].everything()
            estimates = self.inference.estimate(imagination, emote.q_copy, evidence)
            events, valid = event_features(evidence["events"]), evidence["valid"]
            weights = fit_event_weights(events, estimates, valid)
            self.inference.weights[:, other] = imagination.rescale(weights)
            self.inference.known[:, other] = (events * valid.unsqueeze(-1)).any(1)

    @torch.no_grad()
    def payoffs(self, rollout: Rollout) -> Payoffs:
        steps, moves, _ = rollout
        assert moves is not None
        seeds, weights = self.settings.seeds, self.inference.weights
        bits = np.bitwise_or.reduce(moves.events, axis=2)[..., self.task.others]
        rows = as_batch({"own": by_seed(steps.reward, seeds), "events": by_seed(bits, seeds)})
        events = event_features(rows["events"])
        gains = event_gains(weights, self.inference.known)
        return Payoffs(
            own=rows["own"],
            inferred=(events * weights.unsqueeze(1)).sum(-1),
            gains=(events * gains.unsqueeze(1)).sum(-1),
            beta=self._beta(rollout) if self.weighting.uses_beta else None,
        )

    def _beta(self, rollout: Rollout) -> Tensor:
        emote, (steps, _, prospects) = self.model.emote, rollout
        assert emote is not None and prospects is not None
        fields = prospects._asdict() | {"options": steps.legal, "action": steps.action}
        rows = as_batch({key: by_seed(array, self.settings.seeds) for key, array in fields.items()})

        def values(seat: int, q: Tensor) -> Tensor:
            legal = rows["legal"][:, :, :, seat]
            return state_value(q.reshape(legal.shape), legal) * ~rows["over"][..., seat]

        views = rows["observation"].flatten(1, 2)
        own = values(self.task.learner, emote.q_copy(views[:, :, self.task.learner]))
        others = [values(m.seat, m.other_q(emote.q_copy, views[:, :, m.seat])) for m in emote]
        return selfishness(torch.stack(others).mean(0), own, rows["options"], rows["action"])
