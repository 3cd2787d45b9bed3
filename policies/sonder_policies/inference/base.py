"""The interface of a reward inference, and the control that needs none."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from sonder_envs.arrays import Array, Rows
from sonder_envs.errors import InputError
from sonder_envs.rollout import Rollout, Sample
from sonder_envs.spec import EnvSpec
from sonder_policies.data.batches import Batch, Losses
from sonder_policies.equations import squared_error
from sonder_policies.imagination.base import Imagination
from sonder_policies.layers import QNetwork
from sonder_policies.optimizer import Adam
from sonder_policies.problem import Problem
from sonder_policies.settings import TrainingSettings
from sonder_policies.values.beliefs import Beliefs

OWN_GROUPS = 18


class Inference(nn.Module):
    """Estimates a reward for each piece of evidence. A subclass gives `estimate`.

    `weights` [seeds, others, events] has a figure for each of `task.events`, and `known` marks
    those seen. Its parameters, if any, train on `losses`.
    """

    weights: Tensor
    known: Tensor
    has_tables = True
    is_given = False
    """Whether `prepare` set the weights, so that nothing is left to infer."""
    own_view: tuple[Imagination, QNetwork]
    """What `estimate` takes for the learner's own moves. The model sets it."""

    def __init__(self, task: EnvSpec, settings: TrainingSettings) -> None:
        super().__init__()
        self.task, self.settings = task, settings
        shape = (settings.seeds, len(task.others), len(task.events))
        self.register_buffer("weights", torch.zeros(shape))
        self.register_buffer("known", torch.zeros(shape, dtype=torch.bool))
        self.beliefs: Beliefs | None = None
        """If it has them, its estimates are only a prior, and the learner acts on these."""

    def prepare(self, problem: Problem) -> None:
        """Called once before training."""

    def acted_on(self) -> tuple[list[str], Tensor, Tensor]:
        """The names, `weights` and `known` of the rewards that the learner goes by."""
        if (beliefs := self.beliefs) is None:
            return self.task.events, self.weights, self.known
        return beliefs.acted_on(self.weights[..., -2:][..., 0])

    def observers(self) -> dict[int, "Inference"]:
        """By seat, the inference that speaks of it."""
        return dict.fromkeys(self.task.others, self)

    def evidence(self, rollout: Rollout, seat: int) -> Sample:
        """Arrays [rows, worlds, ...] about a seat, and which rows count."""
        return rollout.transitions(seat)

    def estimate(self, imagination: Imagination, q: QNetwork, evidence: Batch) -> Tensor:
        """A reward for each row: [seeds, rows]."""
        raise NotImplementedError

    def losses(self, batch: Batch) -> Losses:
        """On the learner's own moves, it should estimate what the learner was paid."""
        estimates = self.estimate(*self.own_view, batch)
        return {"loss": squared_error(estimates, batch["reward"], self.task.reward_scale)}

    def own_moves(self, rollout: Rollout) -> Sample:
        """What `losses` trains on: the evidence about the learner itself, with its `reward`."""
        rows, kept = self.evidence(rollout, self.task.learner)
        if "reward" not in rows and len(kept) > len(rollout.steps.reward):
            raise InputError(
                f"to train, {self.settings.inference} needs the learner's own `reward` in its "
                "evidence, or a row for each round"
            )
        return {"reward": rollout.steps.reward[: len(kept)]} | rows, kept

    def own_groups(self, rows: Rows) -> Array:
        """Groups, below OWN_GROUPS, that bring the learner's rare moves up to its common ones."""
        # Each doubling of a reward's size, of either sign, is a group.
        size, half = (
            np.log2(1 + 64 * np.abs(rows["reward"]) / self.task.reward_scale),
            OWN_GROUPS // 2,
        )
        return (half + np.sign(rows["reward"]) * np.minimum(size, half - 1).round()).astype("i1")

    def sgd_steps(self, optimizer: Adam, batches: Iterable[Batch]) -> Losses:
        self.train()
        losses = optimizer.sgd_steps(self.losses, batches)
        self.eval()
        return losses


class TrueRewards(Inference):
    """The `oracle` control."""

    def prepare(self, problem: Problem) -> None:
        for other, seat in enumerate(self.task.others):
            if (table := problem.true_rewards(seat)) is not None:
                paid = [table.get(event, table.get("step", 0.0)) for event in self.task.events]
                self.weights[:, other], self.known[:, other] = torch.tensor(paid), True
                self.is_given = True

    def evidence(self, rollout: Rollout, seat: int) -> Sample:
        rows, kept = rollout.transitions(seat)
        return rows | {"reward": rollout.true_rewards(seat)}, kept

    def estimate(self, imagination: Any, q: Any, evidence: Batch) -> Tensor:
        return evidence["reward"]
