"""A population of PPO learners."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from sonder_envs.arrays import Array, library_of
from sonder_envs.rollout import Steps
from sonder_envs.spec import EnvSpec
from sonder_policies.actors.base import LearnerActor
from sonder_policies.actors.sampling import StochasticActor
from sonder_policies.clock import Clock
from sonder_policies.data.batches import (
    Batch,
    Losses,
    as_batch,
    as_tensor,
    by_seed,
    rows_by_seed,
    take_rows,
)
from sonder_policies.equations import (
    among_legal,
    clipped_objective,
    entropy,
    generalized_advantages,
    squared_error,
    value_of,
)
from sonder_policies.interfaces import Metrics
from sonder_policies.layers import QNetwork, on_arrays
from sonder_policies.learners.backends.cpu_ppo import EpochTrainer, KernelEpochTrainer
from sonder_policies.learners.backends.cuda.epochs import epochs_on_device
from sonder_policies.learners.base import Learner
from sonder_policies.learners.surveyor import Surveyor
from sonder_policies.settings import TrainingSettings

# What each rollout counts for in the mean and the spread of the returns.
RESCALING = 0.1
# As a share of the reward scale. Before any reward is met, the returns have no spread.
LEAST_SPREAD = 0.1


class ActorCritic(nn.Module):
    """One network gives the logits, and two parts of the state's value, in standard units: the
    seat's own, and one that counts for every seat of the world that shares the network."""

    turned: Tensor

    def __init__(self, task: EnvSpec, settings: TrainingSettings, name: str) -> None:
        super().__init__()
        self.body = QNetwork(task.model_copy(update={"reward_scale": 1.0}), settings, name, extra=2)
        self._facing = getattr(task.observation, "facing", None)
        self._turned = np.array(getattr(task.observation, "turned", 0) or [range(task.actions)])
        self.register_buffer("turned", torch.tensor(self._turned), persistent=False)

    def forward(self, observation: Tensor) -> Tensor:
        return self.heads(observation)[0]

    def heads(self, observation: Tensor, together: int = 1) -> tuple[Tensor, Tensor]:
        """Each `together` consecutive rows are the seats of one world."""
        out = self.body(observation)
        logits, values = out[..., :-2], out[..., -2:].unflatten(1, (-1, together))
        value = (values[..., 0] + values[..., 1].mean(-1, keepdim=True)).flatten(1)
        if self._facing is None:
            return logits, value
        turned = self.turned.to(observation.device)[observation[..., self._facing].long()]
        return logits.gather(-1, turned), value

    def on_arrays(self) -> Callable[[Array], Array]:
        body = on_arrays(self.body)
        if self._facing is None:
            return lambda rows: body(rows)[..., :-2]

        def logits(rows: Array) -> Array:
            out = body(rows)
            starts = np.arange(0, out.size, out.shape[-1]).reshape(*out.shape[:-1], 1)
            return out.take(starts + self.outputs(rows))

        return logits

    def outputs(self, observation: Array) -> Array:
        """Each action's. Where the view turns with the agent, the body's actions do too, so that
        what it learns at one facing holds at all."""
        if self._facing is None:
            return self._turned.take(np.zeros(observation.shape[:-1], np.intp), 0)
        return self._turned.take(observation[..., self._facing], 0)


class PPOLearner(Learner):
    online: ActorCritic
    returns: Tensor
    """[seeds, 2]: the running mean and spread of the returns, which are the value's units."""
    value_weight = 0.5

    def __init__(self, task: EnvSpec, settings: TrainingSettings, name: str = "learner") -> None:
        super().__init__(task, settings, name)
        self.online = ActorCritic(task, settings, name)
        self.surveyor = Surveyor(task, settings, name) if task.state else None
        self.register_buffer("returns", torch.tensor([[0, task.reward_scale]] * settings.seeds))

    def start(self) -> None:
        # The kernels have the gradient of this class's loss, and a subclass may have another.
        is_usual = type(self) is PPOLearner and self.online.body.in_kernels
        trainer = KernelEpochTrainer if is_usual else EpochTrainer
        elsewhere = epochs_on_device(self) if type(self) is PPOLearner else None
        self.trainer = elsewhere or trainer(self.name, self, self.settings, 1, self.minibatches)

    def actor(self, worlds: int) -> LearnerActor:
        return StochasticActor(self.online, self.task, self.settings, worlds)

    def observe(self, steps: Steps, reward: Array, discount: float) -> None:
        getattr(self.trainer, "observe", self.estimate)(steps, reward, discount, self.states)

    @torch.no_grad()
    def estimate(self, steps: Steps, reward: Array, discount: float, maps: Array | None) -> None:
        """The rows to train on, with advantages. A GPU's graph runs this and `in_order` on tensors,
        so neither may read one on the host."""
        seeds, rounds = self.settings.seeds, len(reward)
        names = ("observation", "legal", "action", "terminated", "ended")
        columns = {name: getattr(steps, name) for name in names} | {"reward": reward}
        rows = as_batch(rows_by_seed(columns, seeds))
        logits, values = self.online.heads(rows["observation"], self.together)
        in_time = (seeds, rounds, -1)
        values, following = values.view(in_time), self._next_values(steps, values.view(in_time))
        self._states = {}
        if self.surveyor and maps is not None:
            states = self.surveyor.census(as_tensor(by_seed(maps, seeds)))
            shown = self.surveyor(states).view(seeds, rounds + 1, -1)
            now, later = (
                each.repeat_interleave(self.together, 2) for each in (shown[:, :-1], shown[:, 1:])
            )
            # After an episode's last round the map is the next one's, so the one before stands in.
            values, following = (
                values + now,
                following + now.where(rows["ended"].view(in_time), later),
            )
            self._states = {"state": states}
        mean, spread = self.returns.T[..., None, None]
        values, following = mean + spread * values, mean + spread * following
        advantages = generalized_advantages(
            rows["reward"].view(in_time),
            values,
            following * ~rows["terminated"].view(in_time),
            rows["ended"].view(in_time),
            discount,
            self.settings.gae_lambda,
        ).flatten(1)
        returns = advantages + values.flatten(1)
        least = LEAST_SPREAD * self.task.reward_scale
        latest = torch.stack([returns.mean(1), returns.std(1, correction=0).clamp_min(least)], 1)
        self.returns += RESCALING * (latest - self.returns)
        advantages -= advantages.mean(1, keepdim=True)
        self._rows = {name: rows[name] for name in names[:3]} | {
            "log_chance": value_of(_log_chances(logits, rows["legal"]), rows["action"]),
            "advantage": advantages / (advantages.std(1, correction=0, keepdim=True) + 1e-8),
            "target": (returns - self.returns[:, :1]) / self.returns[:, 1:],
        }

    def update(self, clock: Clock) -> Metrics:
        return self.trainer.update(clock)

    def losses(self, batch: Batch) -> Losses:
        """`KernelEpochTrainer` trains in its place: a change here or in `heads` goes there too."""
        logits, value = self.online.heads(batch["observation"], self.together)
        if self.surveyor and "state" in batch:
            value = value + self.surveyor(batch["state"]).repeat_interleave(self.together, 1)
        log_chances, settings = _log_chances(logits, batch["legal"]), self.settings
        ratio = (value_of(log_chances, batch["action"]) - batch["log_chance"]).exp()
        gain = clipped_objective(ratio, batch["advantage"], settings.clip).mean(-1)
        spread, error = entropy(log_chances).mean(-1), squared_error(value, batch["target"], 1)
        loss = self.value_weight * error - gain - settings.entropy * spread
        return {"loss": loss, "entropy": spread, "value_error": error}

    def _next_values(self, steps: Steps, values: Tensor) -> Tensor:
        """[seeds, rounds, worlds]. Only an episode's last step and the rollout's need a pass."""
        seeds, rounds, worlds = values.shape
        if isinstance(steps.ended, Tensor):
            every = by_seed(steps.next_observation, seeds)
            return self.online.heads(every, self.together)[1].view(values.shape)
        is_last = steps.ended | (np.arange(rounds) == rounds - 1)[:, None]
        is_last = is_last.reshape(rounds, seeds, worlds).swapaxes(0, 1).reshape(seeds, -1)
        # Every seed takes as many rows, its own last steps first.
        places = np.argsort(~is_last, axis=1, kind="stable")[:, : is_last.sum(1).max()]
        first_worlds = worlds * np.arange(seeds)[:, None]
        seen = steps.next_observation[places // worlds, first_worlds + places % worlds]
        passed = self.online.heads(torch.from_numpy(seen), self.together)[1]
        following = values.roll(-1, 1).flatten(1)
        at_last = following.scatter(1, torch.from_numpy(places), passed)
        return at_last.where(torch.from_numpy(is_last), following).view(values.shape)

    def minibatches(self, count: int, clock: Clock) -> Iterator[Batch]:
        groups = self._rows["action"].shape[1] // self.together
        return self.in_order(clock.draws(self.name, self.settings.epochs, groups).argsort())

    def in_order(self, orders: Any) -> Iterator[Batch]:
        """`orders` [seeds, epochs, groups] has each epoch's shuffle of the rounds of the worlds."""
        library, together = library_of(orders), self.together
        split: Any = np.array_split if library is np else torch.tensor_split
        seats = library.arange(together, device=orders.device)
        for order in orders.swapaxes(0, 1):
            for chosen in split(order, min(order.shape[1], self.settings.minibatches), 1):
                rows = (together * chosen[..., None] + seats).reshape(len(chosen), -1)
                yield take_rows(self._rows, rows) | take_rows(self._states, chosen)


def _log_chances(logits: Tensor, legal: Tensor) -> Tensor:
    return among_legal(logits, legal).log_softmax(-1)
