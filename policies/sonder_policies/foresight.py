"""Next-state models, for beta in an environment that cannot look ahead."""

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, one_hot

from sonder_envs.task import Array, Rollout, Task, Transitions
from sonder_policies.dqn import Batch, Losses
from sonder_policies.layers import Numbers, Perceptron, encoder_for
from sonder_policies.settings import TrainingSettings


class Foresight(nn.Module):
    """For each seat: from its observation and the learner's action, its next observation, and
    whether its episode ends there. Batches are shaped [seeds, rows, seats, ...]."""

    def __init__(self, task: Task, settings: TrainingSettings) -> None:
        super().__init__()
        self.task, self.encode = task, encoder_for(task.observation)
        inputs, outputs = Numbers(self.encode.features + task.actions), self.encode.features + 1
        self.networks = nn.ModuleList(
            Perceptron(inputs, settings.hidden, outputs, settings.seed_list, f"foresight/{seat}")
            for seat in range(len(task.agents))
        )

    def experience(self, rollout: Rollout) -> dict[str, Array]:
        moves = rollout.moves
        assert isinstance(moves, Transitions)
        return {
            "observation": moves.observation,
            "action": rollout.steps.action,
            "next_observation": moves.next_observation,
            "terminated": moves.terminated,
            "present": moves.action >= 0,
        }

    def forward(self, observation: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        """The next features, and the logit of an end."""
        features, chosen = self.encode(observation), one_hot(action.long(), self.task.actions)
        pairs = zip(self.networks, features.unbind(2), strict=True)
        out = torch.stack([network(torch.cat([seen, chosen], -1)) for network, seen in pairs], 2)
        return features + out[..., 1:], out[..., 0]

    def losses(self, batch: Batch) -> Losses:
        features, end = self(batch["observation"], batch["action"])
        error = (features - self.encode(batch["next_observation"])).square().mean(-1)
        ends = binary_cross_entropy_with_logits(end, batch["terminated"].float(), reduction="none")
        return {"loss": ((error + ends) * batch["present"]).mean((1, 2))}

    def prospects(self, batch: Batch) -> Batch:
        """As `sonder_envs.task.Prospects`: [seeds, rows, action, viewer, ...]."""
        each = [
            self(batch["observation"], torch.full_like(batch["action"], action))
            for action in range(self.task.actions)
        ]
        features, end = (torch.stack(parts, 2) for parts in zip(*each, strict=True))
        return {
            "observation": self.encode.nearest(features),
            "legal": torch.ones(*end.shape, self.task.actions, dtype=torch.bool),
            "over": (end > 0) | ~batch["present"].unsqueeze(2),
        }
