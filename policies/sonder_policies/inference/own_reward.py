"""`analogy`'s inference: what would I have been paid for the move that I imagine it made?

It learns the learner's own reward, and applies that to the other's imagined moves. It never reads
events, with which it would merely copy the learner's table.
"""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from sonder_envs.arrays import Array, Rows
from sonder_envs.rollout import Rollout, Sample
from sonder_envs.spec import EnvSpec, Grid
from sonder_policies.data.batches import Batch, Losses
from sonder_policies.equations import squared_error
from sonder_policies.imagination.base import Imagination
from sonder_policies.inference.base import OWN_GROUPS, Inference
from sonder_policies.inference.events import event_group
from sonder_policies.kernels.fitting import fit
from sonder_policies.layers import Numbers, OneHot, Perceptron, QNetwork
from sonder_policies.optimizer import Adam
from sonder_policies.settings import TrainingSettings
from sonder_policies.trainer import run_kernel

HIDDEN = 32
# Moves without events have the four groups from PLAIN on, and events the rest, in turn.
PLAIN = OWN_GROUPS // 2
EVENT_GROUPS = np.array([*range(1, PLAIN), *range(PLAIN + 4, OWN_GROUPS)], np.int8)


def own_reward(task: EnvSpec, settings: TrainingSettings) -> Inference:
    on_grid = isinstance(task.observation, Grid)
    return (SceneReward if on_grid else TransitionReward)(task, settings)


class SceneReward(Inference):
    """On a grid: the reward for a single move, by anyone, from the cells and the status of its
    scene. That is the view just after it, with the kind stepped on at the centre. Positions differ
    between the agents, and are left out."""

    # Half trained, it blames the walls near which harm tends to happen.
    learning_speed = 8

    def __init__(self, task: EnvSpec, settings: TrainingSettings) -> None:
        super().__init__(task, settings)
        grid, seeds = task.grid, settings.seed_list
        encode = OneHot(grid.sizes[: grid.cells + len(grid.flags[:1])])
        self.network = Perceptron(encode, HIDDEN, 1, seeds, "own reward", task.reward_scale)

    def evidence(self, rollout: Rollout, seat: int) -> Sample:
        grid, (rows, kept) = self.task.grid, rollout.effects(seat)
        rows["scene"] = scene = rows.pop("after").copy()
        scene[..., grid.centre] = rows.pop("stepped_on")
        if seat == self.task.learner and grid.positions:
            places = scene[..., grid.position : grid.position + 4]
            rows["situation"] = np.ascontiguousarray(places).view(np.uint32)[..., 0]
        return rows, kept

    def own_groups(self, rows: Rows) -> Array:
        grid, scenes = self.task.grid, rows["scene"]
        if not grid.flags:
            return super().own_groups(rows)
        # Near misses are as rare as the events that they miss, and as needed to tell the cause.
        company = (scenes[..., : grid.cells] == grid.fixed_kinds[-1]).any(-1)
        plain = PLAIN + 2 * scenes[..., grid.status] + company
        events = event_group(rows["amounts"])
        return np.where(events == 0, plain, EVENT_GROUPS.take(events - 1, mode="wrap"))

    def losses(self, batch: Batch) -> Losses:
        paid = self.network(batch["scene"][..., : self.network.encode.entries]).squeeze(-1)
        return {"loss": squared_error(paid, batch["reward"], self.task.reward_scale)}

    def sgd_steps(self, optimizer: Adam, batches: Iterable[Batch]) -> Losses:
        # The kernel has this class's loss compiled in, and a subclass may have another.
        if type(self) is not SceneReward:
            return super().sgd_steps(optimizer, batches)
        entries = self.network.encode.entries
        pairs = [(each["scene"].numpy()[..., :entries], each["reward"].numpy()) for each in batches]
        scenes, paid = (np.stack(part, 1) for part in zip(*pairs, strict=True))
        examples = scenes, np.zeros(paid.shape, np.int8), paid
        return {"loss": run_kernel(fit, optimizer, self.network, *examples)}

    def estimate(self, imagination: Imagination, q: QNetwork, evidence: Batch) -> Tensor:
        imagined = imagination.imagine(evidence["scene"])[..., : self.network.encode.features]
        return self.network.on_features(imagined).squeeze(-1)


class TransitionReward(Inference):
    """On vectors: the reward from the action, the next observation, and what changed."""

    def __init__(self, task: EnvSpec, settings: TrainingSettings) -> None:
        super().__init__(task, settings)
        encode, seeds = Numbers(2 * task.observation.entries + task.actions), settings.seed_list
        self.network = Perceptron(
            encode, settings.hidden, 1, seeds, "own reward", task.reward_scale
        )

    def estimate(self, imagination: Imagination, q: QNetwork, evidence: Batch) -> Tensor:
        before, after = (
            imagination.imagine(evidence[k]) for k in ("observation", "next_observation")
        )
        action = one_hot(evidence["action"].long().clamp_min(0), self.task.actions)
        return self.network(torch.cat([after, after - before, action], dim=-1)).squeeze(-1)
