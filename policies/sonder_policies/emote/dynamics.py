"""Next-state models, for beta in an environment that cannot look ahead."""

from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, one_hot

from sonder_envs.arrays import Rows
from sonder_envs.rollout import Rollout
from sonder_envs.spec import EnvSpec
from sonder_policies.clock import Clock
from sonder_policies.data.batches import Batch, Losses
from sonder_policies.data.replay import Replay
from sonder_policies.interfaces import Metrics, Observer
from sonder_policies.layers import Numbers, Perceptron, encoder_for
from sonder_policies.settings import TrainingSettings
from sonder_policies.trainer import Trainer

OUTCOMES = 16_384


class DynamicsModel(nn.Module):
    """For each seat: from its observation and the learner's action, its next observation, and
    whether its episode ends there. Batches are shaped [seeds, rows, seats, ...]."""

    def __init__(self, task: EnvSpec, settings: TrainingSettings) -> None:
        super().__init__()
        self.task, self.encode = task, encoder_for(task.observation)
        inputs, outputs = Numbers(self.encode.features + task.actions), self.encode.features + 1
        self.networks = nn.ModuleList(
            Perceptron(inputs, settings.hidden, outputs, settings.seed_list, f"foresight/{seat}")
            for seat in range(len(task.agents))
        )

    def experience(self, rollout: Rollout) -> Rows:
        rows, present = zip(*map(rollout.transitions, range(len(self.networks))), strict=True)
        names = ("observation", "next_observation", "terminated")
        seats = {name: [each[name] for each in rows] for name in names} | {"present": [*present]}
        slots = len(present[0]) // len(rollout.steps.action)
        latest = {name: np.stack(each, 2)[slots - 1 :: slots] for name, each in seats.items()}
        return latest | {"action": rollout.steps.action}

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

    def lookahead(self, batch: Batch) -> Batch:
        """As `sonder_envs.rollout.Lookahead`: [seeds, rows, action, viewer, ...]."""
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


class DynamicsObserver(Observer):
    def __init__(self, model: DynamicsModel, settings: TrainingSettings) -> None:
        self.model, self.outcomes = model, Replay(settings.seeds, OUTCOMES)
        minibatches = partial(self.outcomes.minibatches, "foresight")
        self.trainer = Trainer("foresight", model, settings, 1 / 4, minibatches)

    def observe(self, rollout: Rollout, clock: Clock) -> None:
        ended = rollout.steps.ended
        sample = self.model.experience(rollout), np.ones_like(ended)
        self.outcomes.keep("outcomes", sample, 0, ended, clock)

    def update(self, clock: Clock) -> Metrics:
        return self.trainer.update(clock)
