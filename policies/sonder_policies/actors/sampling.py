"""Drawing actions from a policy's logits."""

import torch
from torch import Tensor, nn

from sonder_envs.arrays import Array
from sonder_envs.spec import EnvSpec
from sonder_envs.vector_env import Turn
from sonder_policies.actors.base import LearnerActor
from sonder_policies.equations import among_legal
from sonder_policies.rng import stream
from sonder_policies.settings import TrainingSettings


def sample_actions(logits: Tensor, legal: Array, draws: Array | None) -> Array:
    """A legal action for each draw in [0, 1); without draws, the likeliest."""
    logits = among_legal(logits, torch.from_numpy(legal))
    if draws is None:
        return logits.argmax(-1).numpy()
    totals = logits.double().softmax(-1).cumsum(-1).numpy()
    return (totals > draws[:, None] * totals[:, -1:]).argmax(-1)


class SamplingActor(LearnerActor):
    """For an on-policy learner. It explores by the softmax of the network's scores."""

    def choose(self, observation: Array, legal: Array, worlds: Array, first: Array) -> Array:
        logits = torch.from_numpy(self.scores(observation))
        return sample_actions(logits, legal, next(self.draws, None))


class StochasticActor(LearnerActor):
    """It draws its actions in evaluation too. The likeliest ones alone would walk in circles."""

    def __init__(
        self, network: nn.Module, task: EnvSpec, settings: TrainingSettings, worlds: int
    ) -> None:
        super().__init__(network, task, settings, worlds)
        self._turn_draws: Array | None = None
        self._random = stream(settings.seed, "acting")

    def act(self, turn: Turn) -> Array:
        self._turn_draws = turn.draws
        return super().act(turn)

    def choose(self, observation: Array, legal: Array, worlds: Array, first: Array) -> Array:
        draws, self._turn_draws = self._turn_draws, None
        logits = torch.from_numpy(self.scores(observation))
        return sample_actions(
            logits, legal, self._random.random(len(legal)) if draws is None else draws
        )
