"""The Sympathy framework's model of the other: a free classifier, which imagines nothing."""

import torch
from torch import Tensor

from sonder_envs.spec import EnvSpec
from sonder_policies.data.batches import Batch
from sonder_policies.imagination.base import Imagination
from sonder_policies.layers import Perceptron, QNetwork
from sonder_policies.settings import TrainingSettings


class FreeClassifier(Imagination):
    """Its logits stand for the other's Q, scaled by the ratio of the reward vectors' L1 norms."""

    imagines = False
    ratio: Tensor

    def __init__(self, task: EnvSpec, settings: TrainingSettings, seat: int) -> None:
        super().__init__(task, settings, seat)
        self.log_temperature.requires_grad_(False).zero_()
        self.network = Perceptron(
            self.encode,
            settings.hidden,
            task.actions,
            settings.seed_list,
            f"free/{seat}",
        )
        self.register_buffer("ratio", torch.ones(settings.seeds, 1, 1))

    def logits(self, q: QNetwork, decisions: Batch) -> Tensor:
        return self.network(decisions["observation"])

    def other_q(self, q: QNetwork, observation: Tensor) -> Tensor:
        return self.network(observation) * self.ratio

    def distance(self, observation: Tensor) -> Tensor:
        return torch.zeros(observation.shape[:2])

    def rescale(self, weights: Tensor) -> Tensor:
        own, its = (
            sum(map(abs, self.task.own_rewards.values())),
            weights.abs().sum(-1, keepdim=True),
        )
        correction = torch.where(its > 0, own / its, 1.0) if own else torch.ones_like(its)
        self.ratio *= correction.unsqueeze(-1)
        return weights * correction
