"""How well a model predicts held-out moves, beside chance and a free classifier."""

from typing import NamedTuple

import torch
from torch import Tensor

from sonder_envs.spec import EnvSpec
from sonder_policies.data.batches import Batch
from sonder_policies.equations import accuracy, chance_surprise, cross_entropy
from sonder_policies.layers import Perceptron, encoder_for
from sonder_policies.optimizer import make_optimizer
from sonder_policies.rng import stream
from sonder_policies.settings import TrainingSettings

FEWEST_MOVES = 16
CLASSIFIER_STEPS, CHECK_EVERY = 1500, 50
# This far above its best cross-entropy, this long after it, the classifier is only memorizing.
OVERFIT, PATIENCE = 0.05, 200
# A gain must be this many standard errors: an explanation tries a dozen claims.
SURE = 3.0


class Prediction(NamedTuple):
    accuracy: float
    cross_entropy: float


def surprise(logits: Tensor, decisions: Batch) -> Tensor:
    return cross_entropy(logits, decisions["legal"], decisions["action"])


def score(logits: Tensor, decisions: Batch) -> Prediction:
    right = accuracy(logits, decisions["legal"], decisions["action"])
    return Prediction(float(right.mean()), float(surprise(logits, decisions).mean()))


def chance(decisions: Batch) -> Prediction:
    """Any legal move, evenly."""
    right = 1 / decisions["legal"].sum(-1)
    return Prediction(float(right.mean()), float(chance_surprise(decisions["legal"]).mean()))


def source_totals(values: Tensor, source: Tensor) -> Tensor:
    """Sums of rows [rows, ...] for each source. Rows from one source are not independent."""
    _, index = source.flatten().unique(return_inverse=True)
    return values.new_zeros(int(index.max()) + 1, *values.shape[1:]).index_add_(0, index, values)


def clearly_above(gain: Tensor, decisions: Batch, least: float) -> bool:
    """Whether the mean of a gain [1, rows] is over `least`, and surely over zero."""
    mean = gain.mean()
    totals = source_totals(gain[0] - mean, decisions["source"])
    if len(totals) < 2:
        totals = gain[0] - mean
    error = (totals.square().sum() * len(totals) / max(1, len(totals) - 1)).sqrt() / gain.numel()
    return bool(mean > least and mean > SURE * error)


def free_classifier(
    task: EnvSpec, settings: TrainingSettings, practice: Batch, held_out: Batch
) -> Tensor:
    """Held-out logits of a network that is free to predict in any way.

    It trains on four fifths of `practice`, and is taken at its best on the last fifth.
    """
    encode, seeds = encoder_for(task.observation), settings.seed_list
    network = Perceptron(encode, settings.hidden, task.actions, seeds, "free classifier")
    optimizer, draws = make_optimizer(network, 1e-3), stream(settings.seed, "free classifier")
    order = practice["source"][0].argsort(stable=True)
    fitted, checked = order[: max(1, len(order) * 4 // 5)], order[len(order) * 4 // 5 :][:4096]

    def loss(rows: Tensor) -> Tensor:
        batch = {key: practice[key][:, rows] for key in ("observation", "legal", "action")}
        return surprise(network(batch["observation"]), batch).mean()

    best, best_step, weights = torch.inf, 0, network.state_dict()
    for step in range(CLASSIFIER_STEPS):
        with torch.enable_grad():
            optimizer.minimize(loss(fitted[draws.integers(len(fitted), size=256)]))
        if step % CHECK_EVERY:
            continue
        if (found := float(loss(checked).detach())) < best:
            best, best_step = found, step
            weights = {name: tensor.clone() for name, tensor in network.state_dict().items()}
        elif found > best + OVERFIT and step >= best_step + PATIENCE:
            break
    network.load_state_dict(weights)
    return network(held_out["observation"]).detach()
