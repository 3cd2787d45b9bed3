"""`analogy`'s inference: what would I have been paid for the move that I imagine it made?"""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from sonder_envs.games.symbols import AGENT, WIN
from sonder_envs.task import Array, Grid, Moves, Rollout, Task, Transitions
from sonder_policies.dqn import Batch, Losses, QNetwork
from sonder_policies.equations import squared_error
from sonder_policies.imagination.base import Imagination
from sonder_policies.inference.base import Inference, transitions_of
from sonder_policies.inference.events import GROUPS, event_group
from sonder_policies.layers import Numbers, OneHot, Perceptron
from sonder_policies.settings import TrainingSettings

HIDDEN = 32


def scene(grid: Grid, after: Array, stepped_on: Array) -> Array:
    """A move as one observation: the view just after it, with the kind stepped on at the centre."""
    observation = after.copy()
    observation[..., grid.centre] = stepped_on
    return observation


def own_reward(task: Task, settings: TrainingSettings) -> "OwnReward":
    on_grid = isinstance(task.observation, Grid)
    return (SceneReward if on_grid else TransitionReward)(task, settings)


class OwnReward(Inference):
    """Learns the learner's own reward, and applies that to the other's imagined moves.

    It never reads events, with which it would merely copy the learner's table.
    """

    network: Perceptron

    def paid(self, evidence: Batch) -> Tensor:
        raise NotImplementedError

    def own_groups(self, rows: dict[str, Array]) -> Array:
        """Groups, below 2 * GROUPS, that bring the learner's rare moves up to its common ones."""
        # Each doubling of a reward's size, of either sign, is a group.
        size = np.log2(1 + 64 * np.abs(rows["reward"]) / self.task.reward_scale)
        return (GROUPS + np.sign(rows["reward"]) * np.minimum(size, GROUPS - 1).round()).astype(
            "i1"
        )

    def losses(self, batch: Batch) -> Losses:
        return {"loss": squared_error(self.paid(batch), batch["reward"], self.task.reward_scale)}


class SceneReward(OwnReward):
    """On a grid: the reward for a single move, by anyone, from the cells and the status of its
    scene. Positions differ between the agents, and are left out."""

    # Half trained, it blames the walls near which harm tends to happen.
    learning_speed = 8

    def __init__(self, task: Task, settings: TrainingSettings) -> None:
        super().__init__(task, settings)
        grid, seeds = task.grid, settings.seed_list
        encode = OneHot(grid.sizes[: grid.cells + len(grid.flags[:1])])
        self.network = Perceptron(encode, HIDDEN, 1, seeds, "own reward", task.reward_scale)

    def evidence(self, rollout: Rollout, seat: int) -> tuple[dict[str, Array], Array]:
        if isinstance(rollout.moves, Moves):
            return self._every_move(rollout.moves, seat)
        assert isinstance(rollout.moves, Transitions)
        grid = self.task.grid
        rows, kept = transitions_of(rollout.moves, seat, seat == self.task.learner)
        offset = np.array([y * grid.columns + x for x, y in grid.steps])[rows["action"]]
        kind = np.take_along_axis(rows["observation"], grid.centre + offset[..., None], -1)[..., 0]
        stepped_on = np.where(offset == 0, grid.fixed_kinds[0], kind)
        return rows | {"scene": scene(grid, rows["next_observation"], stepped_on)}, kept

    def _every_move(self, moves: Moves, seat: int) -> tuple[dict[str, Array], Array]:
        """From the seat's side, every move but the winning ones."""
        grid, is_mover = self.task.grid, np.arange(len(self.task.agents)) == seat
        stepped_on = np.where(is_mover, moves.stepped_on, grid.fixed_kinds[0])
        fields = {
            "scene": scene(grid, moves.after[:, :, :, seat], stepped_on),
            "events": moves.events[..., seat],
            "kept": (moves.action >= 0) & (moves.events[..., self.task.learner] & WIN == 0),
        }
        if seat == self.task.learner:
            fields["reward"] = moves.own_reward
            places = fields["scene"][..., grid.position : grid.position + 4]
            fields["situation"] = np.ascontiguousarray(places).view(np.uint32)[..., 0]
        rows = {
            name: array.swapaxes(1, 2).reshape(-1, array.shape[1], *array.shape[3:])
            for name, array in fields.items()
        }
        return rows, rows.pop("kept")

    def own_groups(self, rows: dict[str, Array]) -> Array:
        if not self.task.has_events:
            return super().own_groups(rows)
        # Near misses are as rare as the events that they miss, and as needed to tell the cause.
        grid, scenes = self.task.grid, rows["scene"]
        company = (scenes[..., : grid.cells] == AGENT).any(-1)
        plain = GROUPS + 2 * scenes[..., grid.status] + company
        return np.where(rows["events"] == 0, plain, event_group(rows["events"]))

    def paid(self, evidence: Batch) -> Tensor:
        return self.network(evidence["scene"][..., : self.network.encode.entries]).squeeze(-1)

    def examples(self, batch: Batch) -> tuple[Array, Array, Array]:
        """For the kernel that descends `losses`: the inputs, the only output, and its targets."""
        scenes, reward = batch["scene"].numpy(), batch["reward"].numpy()
        return scenes[..., : self.network.encode.entries], np.zeros(reward.shape, np.int8), reward

    def estimate(self, imagination: Imagination, q: QNetwork, evidence: Batch) -> Tensor:
        imagined = imagination.imagine(evidence["scene"])[..., : self.network.encode.features]
        return self.network.on_features(imagined).squeeze(-1)


class TransitionReward(OwnReward):
    """On vectors: the reward from the action, the next observation, and what changed."""

    def __init__(self, task: Task, settings: TrainingSettings) -> None:
        super().__init__(task, settings)
        encode, seeds = Numbers(2 * task.observation.entries + task.actions), settings.seed_list
        self.network = Perceptron(
            encode, settings.hidden, 1, seeds, "own reward", task.reward_scale
        )

    def evidence(self, rollout: Rollout, seat: int) -> tuple[dict[str, Array], Array]:
        assert isinstance(rollout.moves, Transitions)
        return transitions_of(rollout.moves, seat, seat == self.task.learner)

    def paid(self, evidence: Batch) -> Tensor:
        before, after = evidence["observation"], evidence["next_observation"]
        action = one_hot(evidence["action"].long().clamp_min(0), self.task.actions)
        return self.network(torch.cat([after, after - before, action], dim=-1)).squeeze(-1)

    def estimate(self, imagination: Imagination, q: QNetwork, evidence: Batch) -> Tensor:
        views = ("observation", "next_observation")
        return self.paid(evidence | {key: imagination.imagine(evidence[key]) for key in views})
