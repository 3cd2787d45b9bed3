"""The paper's inference: invert the Bellman equation on the other's Q."""

import numpy as np
from torch import Tensor

from sonder_envs.games.symbols import HARMED, HARMS
from sonder_envs.task import Array, Rollout, Transitions
from sonder_policies.dqn import Batch, QNetwork
from sonder_policies.equations import inverse_bellman
from sonder_policies.imagination.base import Imagination
from sonder_policies.inference.base import Inference, transitions_of
from sonder_policies.inference.events import merge_events


class BellmanInversion(Inference):
    def evidence(self, rollout: Rollout, seat: int) -> tuple[dict[str, Array], Array]:
        """The seat's transitions, from each of its decisions to the next."""
        steps, moves, _ = rollout
        if isinstance(moves, Transitions):
            rows, kept = transitions_of(moves, seat)
            return rows | {
                "discount": np.float32(self.settings.discount) * ~rows["terminated"]
            }, kept
        assert moves is not None
        # A row runs from the learner's move, so a transition ends in the row after its own.
        order = np.roll(np.arange(len(self.task.agents)), -self.task.learner)
        earlier, later = np.split(order, np.flatnonzero(order == seat))
        seen = moves.events[..., seat]
        next_row = seen[1:, :, earlier] * ~steps.ended[:-1, :, None]
        events, repeats = merge_events(np.concatenate([seen[:-1, :, later], next_row], -1), 2)
        moved = moves.action[:, :, seat] >= 0
        goes_on = ~steps.ended[:-1] & moved[1:]
        terminal = (events & HARMED != 0) | (~goes_on & (events & HARMS != 0))
        rows = {
            "observation": moves.observation[:-1, :, seat],
            "action": moves.action[:-1, :, seat],
            "next_observation": moves.observation[1:, :, seat],
            "next_legal": moves.legal[1:, :, seat],
            "discount": np.float32(self.settings.discount) * ~terminal,
            "events": events,
            "repeats": repeats,
        }
        # Where the learner's win or the clock cut it short, there is no next decision to value.
        return rows, moved[:-1] & (goes_on | terminal)

    def estimate(self, imagination: Imagination, q: QNetwork, evidence: Batch) -> Tensor:
        return inverse_bellman(
            imagination.other_q(q, evidence["observation"]),
            evidence["action"],
            imagination.other_q(q, evidence["next_observation"]),
            evidence["next_legal"],
            evidence["discount"],
        )
