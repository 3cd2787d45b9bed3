"""Drawing actions from a policy's logits."""

import numpy as np
from torch import Tensor, nn

from sonder_envs.arrays import Array
from sonder_envs.jit import jit
from sonder_envs.spec import EnvSpec
from sonder_envs.vector_env import Turn
from sonder_policies.actors.base import LearnerActor
from sonder_policies.equations import ILLEGAL
from sonder_policies.rng import stream
from sonder_policies.settings import TrainingSettings


def sample_actions(logits: Tensor | Array, legal: Array, draws: Array | None) -> Array:
    """A legal action for each draw in [0, 1); without draws, the likeliest."""
    scores = np.where(legal, logits, np.float32(ILLEGAL))
    if draws is None:
        return scores.argmax(-1)
    actions = np.zeros(len(scores), np.int64)
    _draw(scores, draws, actions)
    return actions


@jit(boundscheck=True, nogil=True)
def _draw(scores: Array, draws: Array, actions: Array) -> None:
    totals = np.empty(scores.shape[1])
    for row in range(len(scores)):
        highest, total = scores[row, 0], 0.0
        for score in scores[row]:
            highest = max(highest, score)
        for action in range(len(totals)):
            totals[action] = total = total + np.exp(scores[row, action] - highest)
        for running in totals:
            actions[row] += running <= draws[row] * total


class SamplingActor(LearnerActor):
    """For an on-policy learner. It explores by the softmax of the network's scores."""

    def choose(self, observation: Array, legal: Array, worlds: Array, first: Array) -> Array:
        logits = self.scores(observation)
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
        logits = self.scores(observation)
        return sample_actions(
            logits, legal, self._random.random(len(legal)) if draws is None else draws
        )
