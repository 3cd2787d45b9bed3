"""The paper's inference: invert the Bellman equation on the other's Q."""

import numpy as np
from torch import Tensor

from sonder_envs.rollout import Rollout, Sample
from sonder_policies.data.batches import Batch
from sonder_policies.equations import inverse_bellman
from sonder_policies.imagination.base import Imagination
from sonder_policies.inference.base import Inference
from sonder_policies.layers import QNetwork


class BellmanInversion(Inference):
    def evidence(self, rollout: Rollout, seat: int) -> Sample:
        rows, kept = rollout.transitions(seat)
        return rows | {"discount": np.float32(self.settings.discount) * ~rows["terminated"]}, kept

    def estimate(self, imagination: Imagination, q: QNetwork, evidence: Batch) -> Tensor:
        return inverse_bellman(
            imagination.other_q(q, evidence["observation"]),
            evidence["action"],
            imagination.other_q(q, evidence["next_observation"]),
            evidence["next_legal"],
            evidence["discount"],
        )
