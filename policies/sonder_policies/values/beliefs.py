"""What a population believes of the others' rewards: all that it has measured and may assume."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from sonder_envs.arrays import Array, float_columns, library_of
from sonder_envs.events import PER_TRANSITION, STEP
from sonder_envs.rollout import Rollout, Steps
from sonder_envs.spec import EnvSpec
from sonder_policies.data.batches import as_tensor, by_seed
from sonder_policies.settings import TrainingSettings
from sonder_policies.values.events import felt_amounts, felt_names
from sonder_policies.values.verdicts import Evidence

DRAWS = 1000
# The learner's own rewards are taken to be made of the events if they explain this share of them.
LEAST_EXPLAINED = 0.5
# As a share of the reward scale.
NEGLIGIBLE = 0.03
# What is left of the other's earlier transitions after each rollout.
RECENCY = 0.98
LAST_ROUNDS, START_ROUNDS = 3, 4096
# The learner has learned to get an event if it meets it this many times as often as at the start.
LEARNED = 1.5
FITS, DECISIONS, MODEL, CHANCE = FIGURES = range(4)


class Beliefs(nn.Module):
    """Events are those of `felt_names`. A last column, where there is one, is the plain step."""

    own_moments: Tensor
    """[seeds, events + 2, events + 2]: of the learner's amounts, of 1 and of its reward."""
    own_start: Tensor
    """[seeds, events + 1]: the learner's amounts and its transitions, while it moved at random."""
    totals: Tensor
    """[seeds, others, events + 1]: the other's recent amounts, and its transitions."""
    endings: Tensor
    """The same, over the last rounds of the episodes that terminated."""
    met: Tensor
    """[seeds, others, events]: whether each has ever happened to it."""
    analogy_gain: Tensor
    """[seeds, others]: the nats by which the analogy beats chance, or 0 unless it clearly does."""
    draws: Tensor
    """[seeds, others, DRAWS, events]. These four hold an `Evidence`, where `is_measured`."""
    weighed: Tensor
    figures: Tensor
    is_measured: Tensor
    is_in_use: Tensor
    """[seeds]: whether the learner acts on that evidence, which waits until all of it is there."""
    gains: Tensor
    """[seeds, others, events + 1]: what the learner acts on."""
    is_guessed: Tensor
    """[seeds, others]: where the learner shares no prize with the other, to set the scale by."""
    by_analogy: Tensor
    """[seeds, others]: where the events say too little, and only the analogy has estimates."""

    def __init__(self, task: EnvSpec, settings: TrainingSettings) -> None:
        super().__init__()
        self.task, self.settings, self.names = task, settings, felt_names(task)
        events, each = len(self.names), (settings.seeds, len(task.others))
        buffers: dict[str, Any] = {
            "own_moments": ((settings.seeds, events + 2, events + 2), torch.float64),
            "own_start": ((settings.seeds, events + 1), torch.float64),
            "totals": ((*each, events + 1), torch.float64),
            "endings": ((*each, events + 1), torch.float64),
            "met": ((*each, events), torch.bool),
            "analogy_gain": (each, torch.float32),
            "draws": ((*each, DRAWS, events), torch.float32),
            "weighed": ((*each, events), torch.bool),
            "figures": ((*each, len(FIGURES)), torch.float64),
            "is_measured": (each, torch.bool),
            "is_in_use": ((settings.seeds,), torch.bool),
            "gains": ((*each, events + 1), torch.float32),
            "is_guessed": (each, torch.bool),
            "by_analogy": (each, torch.bool),
        }
        for name, (shape, dtype) in buffers.items():
            self.register_buffer(name, torch.zeros(shape, dtype=dtype))

    def amounts(self, rollout: Rollout, seat: int) -> Tensor:
        """[seeds, rows, events + 1]: a row is all zeros where the seat took no part."""
        amounts, present = felt_amounts(rollout, seat)
        table = float_columns([amounts, present[..., None]])
        return as_tensor(by_seed(table * present[..., None], self.settings.seeds))

    def observe(self, rollout: Rollout, known: Sequence[Tensor] = ()) -> None:
        """`known` has every seat's `amounts`, where the caller has them already."""
        known = known or [self.amounts(rollout, seat) for seat in range(len(self.task.agents))]
        paid, own = rollout.steps.reward, known[self.task.learner]
        # Where a round has several rows, the learner's is the last.
        slots = own.shape[:2].numel() // math.prod(paid.shape)
        own = own.unflatten(1, (len(paid), slots, -1))[:, :, -1].flatten(1, 2)
        reward = as_tensor(by_seed(paid, len(own))) * own[..., -1]
        table = torch.cat([own, reward[..., None]], -1).double()
        self.own_moments += (table.mT @ table).cpu()
        self.own_start += own.sum(1).cpu() * (self.own_start[:, -1:] < START_ROUNDS)
        is_late = as_tensor(by_seed(_last_rounds(rollout.steps, slots), len(own)))
        self.totals *= RECENCY
        self.endings *= RECENCY
        for other, seat in enumerate(self.task.others):
            amounts = known[seat]
            self.totals[:, other] += amounts.sum(1).cpu()
            self.endings[:, other] += (amounts * is_late[..., None]).sum(1).cpu()
            self.met[:, other] |= amounts[..., :-1].any(1).cpu()

    def own_gains(self, seed: int) -> tuple[dict[str, float], float] | None:
        """The learner's, for the events that it met, and its plain step's reward. None if its
        rewards are not made of these events."""
        moments = self.own_moments[seed].numpy()
        (*_, count, total), squares = moments[-2], moments[-1, -1]
        # What always happens cannot be told from the plain step.
        varies = moments.diagonal() * count - moments[-2] ** 2 > 1e-9 * moments.diagonal() * count
        used, weights = np.append(np.flatnonzero(varies[:-2]), -2), np.zeros(len(moments))
        weights[used] = np.linalg.lstsq(moments[np.ix_(used, used)], moments[used, -1], 1e-10)[0]
        weights = weights[:-1]
        missed, variation = squares - weights @ moments[:-1, -1], squares - total**2 / max(count, 1)
        is_explained = missed <= (1 - LEAST_EXPLAINED) * variation + 1e-9 * squares
        if not count or not (is_explained or self.task.pays_by_event):
            return None
        weights = np.where(np.abs(weights) > NEGLIGIBLE * self.task.reward_scale, weights, 0)
        met = zip(self.names, weights.tolist(), varies, strict=False)
        step = (total - weights[:-1] @ moments[-2, :-2]) / count
        return {name: gain for name, gain, seen in met if seen}, float(step)

    def earned(self, seed: int) -> list[str]:
        """The events that the learner has learned to bring about by its own moves."""
        since, start = self.own_moments[seed, -2, :-1], self.own_start[seed]
        rose = since * start[-1] > LEARNED * start * since[-1]
        return [name for name, more in zip(self.names, rose.tolist(), strict=False) if more]

    def rates(self, seed: int, other: int) -> Array:
        """Each event's amount in a mean transition."""
        totals = self.totals[seed, other].numpy()
        return totals[:-1] / max(totals[-1], 1e-9)

    def dwindling(self, gains: Tensor) -> Tensor:
        """[seeds, others]: how much less a round brings the other at an episode's end than on
        average, by these `gains` for the events.

        A longer episode brings it only that late rate. The learner sees no clock, so it would
        expect the average one, and linger. It never lingers on a scale that it guessed.
        """
        usual, late = (
            (each[..., :-1] * gains).sum(-1) / each[..., -1].clamp_min(1)
            for each in (self.totals, self.endings)
        )
        return (usual - late * ~self.is_guessed).clamp_min(0).float()

    def take(self, seed: int, other: int, found: Evidence) -> None:
        columns, place = [self.names.index(name) for name in found.names], (seed, other)
        if found.fits:
            chosen = np.linspace(0, len(found.draws) - 1, DRAWS).astype(int)
            self.draws[place][:, columns] = torch.from_numpy(found.draws[chosen]).float()
        self.weighed[place][columns], self.is_measured[place] = True, True
        nats = [found.cross_entropy.get(name, 0.0) for name in ("model", "chance")]
        self.figures[place] = torch.tensor([found.fits, found.decisions, *nats])

    def evidence(self, seed: int, other: int) -> Evidence | None:
        if not self.is_measured[seed, other]:
            return None
        weighed, figures = self.weighed[seed, other].numpy(), self.figures[seed, other].tolist()
        names = np.array(self.names)[weighed].tolist()
        nats = {"model": figures[MODEL], "chance": figures[CHANCE]} if names else {}
        draws = self.draws[seed, other].double().numpy()[:, weighed]
        return Evidence(names, draws, bool(figures[FITS]), int(figures[DECISIONS]), nats, [])

    def acted_on(self, imagined: Tensor) -> tuple[list[str], Tensor, Tensor]:
        """As `Inference.acted_on`. `imagined` is the analogy's mean reward for a transition."""
        gains, step, seen = self.gains[..., :-1], self.gains[..., -1], self.totals[..., -1]
        named = self.task.named_events
        figures = {
            name: (gains[..., event] + step * (name in named), self.met[..., event])
            for event, name in enumerate(self.names)
        }
        if not self.task.pays_by_event:
            mean = ((self.gains * self.totals).sum(-1) / seen.clamp_min(1)).float()
            figures[PER_TRANSITION] = torch.where(self.by_analogy, imagined, mean), seen > 0
        figures[STEP] = step, seen > 0
        weights, known = (torch.stack(each, -1) for each in zip(*figures.values(), strict=True))
        return list(figures), weights, known


def _last_rounds(steps: Steps, slots: int) -> Array:
    """[rounds * slots, worlds]: those just before a terminating one, which is often cut short."""
    late, coming = library_of(steps.ended).zeros_like(steps.ended), steps.terminated
    for ahead in range(1, LAST_ROUNDS + 1):
        coming = coming[1:] & ~steps.ended[:-ahead]
        late[:-ahead] |= coming
    return late if slots == 1 else late.repeat(slots, 0)
