"""The interface of an imagination, built-in or a user's own."""

import torch
from torch import Tensor, nn

from sonder_envs.spec import EnvSpec, Grid
from sonder_policies.data.batches import Batch, Losses
from sonder_policies.equations import accuracy, cross_entropy, emote_loss
from sonder_policies.layers import QNetwork, encoder_for
from sonder_policies.problem import Problem
from sonder_policies.settings import TrainingSettings

# With the L1 term at full weight, no change to the view is worth its cost.
LIGHT_DISTANCE = 0.2
# Nothing but the L1 term keeps an imagined vector among those that the learner has met.
VECTOR_DISTANCE = 2.0


class Imagination(nn.Module):
    """M of equation 1, for the agent in `seat`. A subclass gives `imagine`.

    Its parameters, which have a leading axis of seeds, train on equation 2.
    """

    has_tables = True
    """Its bare parameters are tables of logits, and train faster than its layers."""
    imagines = True
    """Whether it has empathetic states to show."""

    def __init__(self, task: EnvSpec, settings: TrainingSettings, seat: int) -> None:
        super().__init__()
        self.task, self.settings, self.seat = task, settings, seat
        self.encode = encoder_for(task.observation)
        # An agent that is shut in, or has nothing left to seek, waits. The learner never has cause
        # to, so M would have to blind it to explain that.
        self.moves_only = settings.moves_only and self.imagines
        self._distance_weight = VECTOR_DISTANCE / self.encode.features
        if isinstance(grid := task.observation, Grid):
            self._distance_weight = (1 if settings.as_printed else LIGHT_DISTANCE) / grid.cells
        # A softmax over raw Q is far sharper than a noisy agent. Without a temperature of its
        # own, M blurs the view to soften it.
        start = torch.tensor(task.reward_scale / 4 if settings.temperature else 1.0).log()
        self.log_temperature = nn.Parameter(
            start.repeat(settings.seeds, 1, 1), requires_grad=settings.temperature
        )

    def imagine(self, observation: Tensor) -> Tensor:
        """The empathetic state: [seeds, rows, entries] -> features like those of `self.encode`."""
        raise NotImplementedError

    def other_q(self, q: QNetwork, observation: Tensor) -> Tensor:
        """Q_other(s) = Qcopy(M(s))."""
        return q.on_features(self.imagine(observation))

    def distance(self, observation: Tensor) -> Tensor:
        """The L1 distance of equation 2, for each row."""
        return (self.imagine(observation) - self.encode(observation)).abs().sum(-1)

    def logits(self, q: QNetwork, decisions: Batch) -> Tensor:
        """Its prediction of the action, from `observation` and `legal`."""
        return self.other_q(q, decisions["observation"]) / self.log_temperature.exp()

    def losses(self, q: QNetwork, decisions: Batch) -> Losses:
        observation, legal, action = (decisions[key] for key in ("observation", "legal", "action"))
        logits = self.logits(q, decisions)
        action_loss = cross_entropy(logits, legal, action).mean(-1)
        distance = self.distance(observation).mean(-1) * self._distance_weight
        return {
            "loss": emote_loss(action_loss, distance, self.settings.delta),
            "cross_entropy": action_loss.detach(),
            "l1": distance.detach(),
            "accuracy": accuracy(logits, legal, action).mean(-1),
        }

    def prepare(self, problem: Problem) -> None:
        """Called once before training."""

    def refit(self, q: QNetwork, decisions: Batch) -> None:
        """Called every `search_every` rounds and at the end, with the other's recent decisions."""

    def kind_images(self, seed: int) -> dict[str, str]:
        """By name, the kinds of cell that it takes for others, where that is clear-cut."""
        return {}

    def rescale(self, weights: Tensor) -> Tensor:
        """Given inferred rewards [seeds, events], returns them on the learner's scale."""
        return weights


class OwnView(Imagination):
    """The learner's own view, which needs no imagining."""

    def imagine(self, observation: Tensor) -> Tensor:
        return self.encode(observation)
