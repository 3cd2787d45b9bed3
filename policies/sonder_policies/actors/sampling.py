"""Drawing actions from a policy's logits."""

import torch
from torch import Tensor

from sonder_envs.arrays import Array
from sonder_policies.actors.base import LearnerActor
from sonder_policies.equations import among_legal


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
