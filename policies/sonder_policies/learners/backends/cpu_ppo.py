"""PPO's updates without autograd, whose many small steps would take as long as the network."""

from typing import Any

import numpy as np
import torch

from sonder_envs.arrays import Array
from sonder_envs.jit import jit
from sonder_policies.clock import Clock
from sonder_policies.data.batches import Batch, Losses
from sonder_policies.equations import ILLEGAL
from sonder_policies.layers import traced
from sonder_policies.trainer import Trainer

FIGURES = ("loss", "entropy", "value_error")
LOSS, ENTROPY, VALUE_ERROR = range(len(FIGURES))
# The last two of the body's outputs.
OWN_VALUE, SHARED_VALUE = -2, -1

kernel: Any = jit(_nrt=False, error_model="numpy", nogil=True)


class EpochTrainer(Trainer):
    def steps_due(self, clock: Clock) -> int:
        return self.settings.epochs * self.settings.minibatches


class KernelEpochTrainer(EpochTrainer):
    """Descends the loss of `PPOLearner.losses`, against which it is tested."""

    def sgd_steps(self, count: int, clock: Clock) -> Losses:
        history = []
        for batch in self.minibatches(count, clock):
            figures, gradients = self.gradients(batch)
            self.optimizer.apply_gradients([gradients.get(w) for w in self.optimizer.weights])
            history.append(figures)
        return dict(zip(FIGURES, torch.from_numpy(np.stack(history, 1)).float(), strict=True))

    def gradients(self, batch: Batch) -> tuple[Array, dict[torch.Tensor, torch.Tensor]]:
        """The FIGURES of each seed, and each weight's gradient."""
        ppo, settings = self.module, self.settings
        rows = {name: tensor.numpy() for name, tensor in batch.items()}
        body, seen = ppo.online.body, rows["observation"]
        out, to_body = traced(body, np.ascontiguousarray(seen, body.encode.dtype))
        surveys = ppo.surveyor is not None and "state" in rows
        if surveys:
            shown, to_surveyor = traced(ppo.surveyor.network, rows["state"])
        else:
            shown = np.zeros((settings.seeds, out.shape[1] // ppo.together, 1), np.float32)
        figures = np.zeros((len(FIGURES), settings.seeds))
        choices = ppo.online.outputs(seen), rows["legal"], rows["action"], rows["log_chance"]
        _through_policy(out, *choices, rows["advantage"], settings.clip, settings.entropy, figures)
        _through_value(out, shown, rows["target"], ppo.value_weight, figures)
        gradients = dict(zip(body.weights(), to_body(out), strict=True))
        if surveys:
            gradients |= zip(ppo.surveyor.network.weights(), to_surveyor(shown), strict=True)
        return figures, gradients


@jit(error_model="numpy", nogil=True)
def _through_policy(
    out: Array,
    outputs: Array,
    legal: Array,
    action: Array,
    log_chance: Array,
    advantage: Array,
    clip: float,
    bonus: float,
    figures: Array,
) -> None:
    """Replaces each logit by its gradient. `outputs` says where each action's is in `out`."""
    seeds, rows, actions = legal.shape
    logs, chances = np.empty(actions, np.float32), np.empty(actions, np.float32)
    for seed in range(seeds):
        for row in range(rows):
            logits, places, mask = out[seed, row], outputs[seed, row], legal[seed, row]
            for each in range(actions):
                logs[each] = logits[places[each]] if mask[each] else ILLEGAL
            spread, taken = _softmax(logs, chances), action[seed, row]
            ratio = np.exp(logs[taken] - log_chance[seed, row])
            plain = ratio * advantage[seed, row]
            clipped = min(max(ratio, 1 - clip), 1 + clip) * advantage[seed, row]
            is_clipped = abs(ratio - 1) > clip and clipped < plain
            pull = 0.0 if is_clipped else plain
            for each in range(actions):
                slope = pull * (chances[each] - (each == taken))
                slope += bonus * chances[each] * (logs[each] + spread)
                logits[places[each]] = slope / rows if mask[each] else 0
            figures[LOSS, seed] -= ((clipped if is_clipped else plain) + bonus * spread) / rows
            figures[ENTROPY, seed] += spread / rows


@kernel
def _softmax(logs: Array, chances: Array) -> Any:
    """Turns logits into log-chances, writes the chances, and returns their entropy."""
    highest, total, spread = logs[0], np.float32(0), np.float32(0)
    for logit in logs:
        highest = max(highest, logit)
    for each in range(len(logs)):
        logs[each] -= highest
        chances[each] = np.exp(logs[each])
        total += chances[each]
    log_total = np.log(total)
    for each in range(len(logs)):
        logs[each] -= log_total
        chances[each] /= total
        spread -= chances[each] * logs[each]
    return spread


@kernel
def _through_value(out: Array, shown: Array, target: Array, weight: float, figures: Array) -> None:
    """Replaces each part of the value by its gradient. `shown` has a row for each world."""
    (seeds, rows), worlds = target.shape, shown.shape[1]
    together = rows // worlds
    for seed in range(seeds):
        for world in range(worlds):
            seats, common, total = range(world * together, (world + 1) * together), 0.0, 0.0
            for row in seats:
                common += out[seed, row, SHARED_VALUE] / together
            common += shown[seed, world, 0]
            for row in seats:
                error = out[seed, row, OWN_VALUE] + common - target[seed, row]
                out[seed, row, OWN_VALUE] = slope = 2 * weight * error / rows
                total += slope
                figures[VALUE_ERROR, seed] += error * error / rows
            for row in seats:
                out[seed, row, SHARED_VALUE] = total / together
            shown[seed, world, 0] = total
        figures[LOSS, seed] += weight * figures[VALUE_ERROR, seed]
