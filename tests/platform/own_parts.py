"""Parts as a user would write them."""

import torch
from torch import nn

from sonder_policies.actors.base import LearnerActor
from sonder_policies.actors.sampling import SamplingActor
from sonder_policies.imagination.base import Imagination
from sonder_policies.inference.base import Inference
from sonder_policies.layers import PerSeed, encoder_for
from sonder_policies.learners.dqn import DQNLearner
from sonder_policies.weighting import Weighting


class EventTable(Inference):
    """Learns a reward for each event from the learner's own, with no loss of its own."""

    def __init__(self, task, settings):
        super().__init__(task, settings)
        self.table = nn.Parameter(torch.zeros(settings.seeds, len(task.named_events), 1))
        self.plain = nn.Parameter(torch.zeros(settings.seeds, 1))

    def evidence(self, rollout, seat):
        return rollout.effects(seat)

    def estimate(self, imagination, q, evidence):
        amounts = evidence["amounts"].float()
        return 10 * ((amounts @ self.table)[..., 0] + self.plain * (amounts.sum(-1) == 0))


class ByBits(Inference):
    def evidence(self, rollout, seat):
        rows, kept = rollout.decisions(seat)
        return rows | {"events": rollout.moves.events[:, :, seat, seat]}, kept

    def estimate(self, imagination, q, evidence):
        return 7.0 * (evidence["events"] & 1)


class Stock(Imagination):
    def __init__(self, task, settings, seat):
        super().__init__(task, settings, seat)
        self.layer = self.build(lambda: nn.Conv2d(1, 1, 3, padding=1))

    def build(self, layer):
        return layer()

    def change(self, features):
        return self.layer(features[0, :, None, None])

    def imagine(self, observation):
        features = self.encode(observation)
        return features + self.change(features).reshape(features.shape)


class StockPerSeed(Stock):
    def build(self, layer):
        return PerSeed(layer, self.settings.seed_list, "stock")

    def change(self, features):
        return self.layer(features[:, :, None, None])


class Scaled(Weighting):
    def __init__(self, task, settings, *, factor: float = 1.0, steps_ahead: int = 0):
        super().__init__(task, settings)
        self.factor = factor

    def reward(self, payoffs):
        return self.factor * payoffs.own


class Pessimist(DQNLearner):
    def targets(self, batch):
        return torch.full_like(batch["reward"], -30.0)


class Typed(Weighting):
    def __init__(
        self,
        task: "OnlyForTypeCheckers",  # noqa: F821
        settings,
        *,
        sizes: "tuple[int, int]" = (1, 1),
        prior: torch.Tensor | None = None,
    ):
        super().__init__(task, settings)
        self.sizes = sizes

    reward = Scaled.reward


class Clashing(Scaled):
    def __init__(self, task, settings, *, baseline: bool = False): ...


class Network(nn.Sequential):
    def __init__(self, task):
        encode = encoder_for(task.observation)
        super().__init__(nn.Linear(encode.features, task.actions), nn.Dropout(0.5))
        self.encode = encode

    def forward(self, observation):
        return super().forward(self.encode(observation))


class Dropping(DQNLearner):
    """It has a network of its own, which draws from torch's generator as it acts and trains."""

    def __init__(self, task, settings):
        super().__init__(task, settings)
        self.online = Network(task)

    def start(self):
        super().start()
        self.online.train()

    def update(self, clock):
        return super().update(clock) | {"plain": 0.5}


class Sampling(DQNLearner):
    def actor(self, worlds):
        return SamplingActor(self.online, self.task, self.settings, worlds)


class OffTheBoard(LearnerActor):
    def choose(self, observation, legal, worlds, first):
        return torch.full([len(worlds)], 99)


class Unruly(DQNLearner):
    def actor(self, worlds):
        return OffTheBoard(self.online, self.task, self.settings, worlds)


class Actorless(DQNLearner):
    def actor(self, worlds):
        return self.online
