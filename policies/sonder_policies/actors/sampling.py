"""Drawing actions from a policy's logits."""

import math

import numpy as np
from torch import Tensor, nn

from sonder_envs.arrays import Array
from sonder_envs.games.rng import uniform
from sonder_envs.jit import jit
from sonder_envs.spec import EnvSpec
from sonder_envs.vector_env import Turn
from sonder_policies.actors.base import LearnerActor
from sonder_policies.equations import ILLEGAL
from sonder_policies.rng import stream
from sonder_policies.settings import TrainingSettings


def sample_actions(logits: Tensor | Array, legal: Array, draws: Array | None) -> Array:
    """A legal action for each draw in [0, 1); without draws, the likeliest."""
    if draws is None:
        return np.where(legal, logits, np.float32(ILLEGAL)).argmax(-1)
    if legal.shape != logits.shape:
        raise ValueError("each logit needs an entry of the action mask")
    actions = np.zeros(len(legal), np.int64)
    _draw(np.array(np.asarray(logits), np.float64, order="C"), legal, draws, actions)
    return actions


@jit(boundscheck=True, nogil=True)
def _draw(logits: Array, legal: Array, draws: Array, actions: Array) -> None:
    for row in range(len(actions)):
        actions[row] = sample_action(logits[row], legal[row], draws[row])


@jit(_nrt=False, error_model="numpy")
def sample_action(logits: Array, legal: Array, draw: float) -> int:
    """It overwrites `logits`, which are float64, since a GPU's thread has no room of its own."""
    highest, total, action = ILLEGAL, 0.0, 0
    for each in range(len(legal)):
        logits[each] = logits[each] if legal[each] else ILLEGAL
        highest = max(highest, logits[each])
    for each in range(len(legal)):
        logits[each] = total = total + math.exp(logits[each] - highest)
    for each in range(len(legal)):
        action += logits[each] <= draw * total
    return action


@jit(nogil=True)
def spread_draws(draws: Array, count: int) -> Array:
    """[worlds] -> [worlds, count]: from each world's draw, one for each part of its action."""
    spread = np.empty((len(draws), count))
    for row, part in np.ndindex(spread.shape):
        spread[row, part] = uniform(np.uint64(draws[row] * 2.0**53), part)
    return spread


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
        self.take_place(0)

    def take_place(self, place: int) -> None:
        """It draws for itself in a user's script, where seats with one stream would move alike."""
        self._random = stream(self.settings.seed, "acting", place)

    def act(self, turn: Turn) -> Array:
        self._turn_draws = turn.draws
        return super().act(turn)

    def choose(self, observation: Array, legal: Array, worlds: Array, first: Array) -> Array:
        draws, self._turn_draws = self._turn_draws, None
        logits = self.scores(observation)
        return sample_actions(
            logits, legal, self._random.random(len(legal)) if draws is None else draws
        )
