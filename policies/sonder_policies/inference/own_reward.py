"""`analogy`'s inference: what would I have been paid for the move that I imagine it made?"""

import numpy as np
from torch import Tensor

from sonder_envs.games.symbols import WIN
from sonder_envs.task import Array, Grid, Rollout, Task
from sonder_policies.dqn import Batch, Losses, QNetwork
from sonder_policies.imagination.base import Imagination
from sonder_policies.inference.base import Inference
from sonder_policies.layers import Perceptron
from sonder_policies.settings import TrainingSettings

HIDDEN = 32


def scene(grid: Grid, after: Array, stepped_on: Array) -> Array:
    """A move as one observation: the view just after it, with the kind stepped on at the centre."""
    observation = after.copy()
    observation[..., grid.centre] = stepped_on
    return observation


class OwnReward(Inference):
    """Learns the learner's own reward for a single move, by anyone, from its scene.

    The model reads the cells and the status. It sees no positions, which differ between the
    agents, and no events, with which it would merely copy the learner's table.
    """

    def __init__(self, task: Task, settings: TrainingSettings) -> None:
        super().__init__(task, settings)
        grid = task.observation
        sizes = grid.sizes[: grid.cells + len(grid.flags[:1])]
        self.network = Perceptron(sizes, HIDDEN, 1, settings.seed_list, "own reward")

    def evidence(self, rollout: Rollout, seat: int) -> tuple[dict[str, Array], Array]:
        """Every move but the winning ones, from the seat's side."""
        grid, moves = self.task.observation, rollout.moves
        assert moves is not None
        is_mover = np.arange(len(self.task.agents)) == seat
        stepped_on = np.where(is_mover, moves.stepped_on, grid.fixed_kinds[0])
        fields = {
            "scene": scene(grid, moves.after[:, :, :, seat], stepped_on),
            "events": moves.events[..., seat],
            "kept": (moves.action >= 0) & (moves.events[..., self.task.learner] & WIN == 0),
        }
        if seat == self.task.learner:
            fields["reward"] = moves.own_reward
        rows = {
            name: array.swapaxes(1, 2).reshape(-1, array.shape[1], *array.shape[3:])
            for name, array in fields.items()
        }
        return rows, rows.pop("kept")

    def losses(self, batch: Batch) -> Losses:
        paid = self.network(batch["scene"][..., : self.network.encode.entries]).squeeze(-1)
        return {"loss": (paid - batch["reward"] / self.task.reward_scale).square().mean(-1)}

    def estimate(self, imagination: Imagination, q: QNetwork, evidence: Batch) -> Tensor:
        imagined = imagination.imagine(evidence["scene"])[..., : self.network.encode.features]
        return self.network.on_features(imagined).squeeze(-1) * self.task.reward_scale
