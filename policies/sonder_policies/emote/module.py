"""Figure 1 of the paper: an imagination for each other agent, before a frozen selfish Q."""

from collections.abc import Iterator

import torch
from torch import nn

from sonder_envs.spec import EnvSpec
from sonder_policies.data.batches import Batch, Losses
from sonder_policies.imagination.base import Imagination
from sonder_policies.layers import QNetwork, frozen_copy
from sonder_policies.registry import build_part
from sonder_policies.settings import TrainingSettings


class Emote(nn.Module):
    def __init__(self, task: EnvSpec, settings: TrainingSettings, selfish: QNetwork) -> None:
        super().__init__()
        self.q_copy = frozen_copy(selfish)
        self.imaginations = nn.ModuleList(
            build_part("imagination", task, settings, seat) for seat in task.others
        )
        self.names = [task.agents[seat] for seat in task.others]

    def __iter__(self) -> Iterator[Imagination]:
        return iter(self.imaginations)  # type: ignore[arg-type]

    def __getitem__(self, other: int) -> Imagination:
        return list(self)[other]

    def losses(self, batch: Batch) -> Losses:
        """Equation 2, on each other agent's decisions: [seeds, others, rows, ...]."""
        self.train()
        figures = [
            imagination.losses(self.q_copy, {key: value[:, other] for key, value in batch.items()})
            for other, imagination in enumerate(self)
        ]
        self.eval()
        losses = {"loss": torch.stack([each.pop("loss") for each in figures]).sum(0)}
        for name, each in zip(self.names, figures, strict=True):
            losses |= {f"{key}/{name}": value for key, value in each.items()}
        return losses
