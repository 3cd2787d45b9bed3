"""Imaginations for observations that are vectors of numbers."""

import torch
from torch import Tensor, nn

from sonder_envs.spec import EnvSpec
from sonder_policies.imagination.base import Imagination
from sonder_policies.layers import Perceptron
from sonder_policies.settings import TrainingSettings

HIDDEN = 64


class Entrywise(Imagination):
    """E-Feature for vectors: each entry has a scale and a shift of its own."""

    def __init__(self, task: EnvSpec, settings: TrainingSettings, seat: int) -> None:
        super().__init__(task, settings, seat)
        self.change = nn.Parameter(torch.zeros(settings.seeds, 2, self.encode.features))

    def imagine(self, observation: Tensor) -> Tensor:
        features, (scale, shift) = self.encode(observation), (self.change / 10).split(1, dim=1)
        return features * (1 + scale) + shift


class Residual(Imagination):
    """E-Image for vectors: a network says what to add to the whole observation."""

    def __init__(self, task: EnvSpec, settings: TrainingSettings, seat: int) -> None:
        super().__init__(task, settings, seat)
        name, outputs = f"residual/{seat}", self.encode.features
        self.network = Perceptron(self.encode, HIDDEN, outputs, settings.seed_list, name)
        nn.init.zeros_(self.network.last)

    def imagine(self, observation: Tensor) -> Tensor:
        return self.encode(observation) + self.network(observation)
