"""Learning from a rollout: the five steps of the loop, on their schedules."""

import copy
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import torch

from sonder_envs.errors import RunError
from sonder_envs.task import Array, Rollout, Steps
from sonder_policies.chance import uniform
from sonder_policies.device.training import DeviceTrainer
from sonder_policies.dqn import DQN, Batch, Losses, stacked
from sonder_policies.empathy import Empathy
from sonder_policies.inference.own_reward import SceneReward
from sonder_policies.kernels.fitting import fit
from sonder_policies.model import Model
from sonder_policies.optimizer import Adam, make_optimizer
from sonder_policies.replay import Replay, by_round, transitions
from sonder_policies.settings import TrainingSettings
from sonder_policies.tally import Tally
from sonder_policies.trainer import Trainer

# Minibatches of the smaller models, for each one of the acting DQN.
SHARES = {"emote": 1 / 8, "inference": 1 / 8, "foresight": 1 / 4}
INFER_EVERY = 8192
REPORTS = 100


def make_trainer(dqn: DQN, settings: TrainingSettings, device: torch.device | None) -> Trainer:
    if device is not None:
        return DeviceTrainer(dqn, settings, device)
    optimizer = make_optimizer(dqn, settings.learning_rate)
    assert optimizer is not None
    return Trainer(dqn, Replay(settings.seeds, settings.replay), optimizer, settings.batch)


class Updater:
    """Trains `model`. `optimizers` has an entry for each of its children that trains.

    Given a `device`, its DQNs move there.
    """

    def __init__(self, model: Model, device: torch.device | None = None) -> None:
        self.model, self.settings = model, model.settings
        self.rounds_done = 0
        self.tally = Tally()
        self.empathy = Empathy(model) if model.inference is not None else None
        self.trainers: dict[str, Trainer] = {}
        self.optimizers: dict[str, Adam] = {}
        for name, child in model.named_children():
            if isinstance(child, DQN):
                self.trainers[name] = make_trainer(child, self.settings, device)
                self.optimizers[name] = self.trainers[name].optimizer
            elif optimizer := make_optimizer(child, self.settings.learning_rate):
                self.optimizers[name] = optimizer
        self._before = 0

    @property
    def finished(self) -> bool:
        return self.rounds_done >= self.settings.total_rounds

    @property
    def report_is_due(self) -> bool:
        return self._due(max(1, self.settings.total_rounds // REPORTS))

    def update(self, rollout: Rollout) -> None:
        self.absorb(rollout)
        for name, count in self.lessons():
            if name in self.trainers:
                self.record(name, {"loss": self.trainers[name].learn(self._slots(name, count))})
            else:
                self.descend(name, self.batches(name, count))
        self.reflect()

    def absorb(self, rollout: Rollout) -> None:
        """Stores a rollout, with the considerate reward that the present inference gives it."""
        steps, settings = rollout.steps, self.settings
        self._before = self.rounds_done
        self.rounds_done += len(steps.reward) * settings.worlds
        self._count_episodes(steps)
        reward, discount = steps.reward, settings.discount
        if self.model.selfish is not None:
            # Another policy chose these moves, so the selfish Q looks one step ahead only.
            rows = transitions(steps, reward, discount, 1, settings.seeds)
            self.trainers["selfish"].replay.add(rows)
        if self.empathy:
            self.empathy.watch(rollout, self.rounds_done)
            payoffs = self.empathy.payoffs(rollout)
            reward = by_round(self.empathy.considerate_reward(payoffs), len(reward))
            discount = self.empathy.weighting.discount
            if payoffs.beta is not None:
                self.tally.add("beta", payoffs.beta.mean(1).numpy())
        rows = transitions(steps, reward, discount, settings.steps, settings.seeds)
        self.trainers["learner"].replay.add(rows)
        left = 1 - self._before / settings.total_rounds
        for optimizer in self.optimizers.values():
            optimizer.slow_to(left)

    def lessons(self) -> Iterator[tuple[str, int]]:
        """How many minibatches the last rollout earned, for each child that trains."""
        shares = {"learner": 1.0, "selfish": self.settings.selfish_share, **SHARES}
        for name in self.optimizers:
            rate = shares[name] * self.settings.replays / self.settings.batch
            if count := int(self.rounds_done * rate) - int(self._before * rate):
                yield name, count

    def batches(self, name: str, count: int) -> Iterator[Batch]:
        if trainer := self.trainers.get(name):
            for chunk in trainer.chunks(self._slots(name, count)):
                yield from trainer.minibatches(chunk)
        elif self.empathy:
            yield from self.empathy.batches(name, count, self.rounds_done)

    def descend(self, name: str, batches: Iterable[Batch]) -> None:
        child, optimizer = getattr(self.model, name), self.optimizers[name]
        # A subclass may have a loss of its own.
        if type(child) is SceneReward:
            examples = (
                np.stack(part, 1) for part in zip(*map(child.examples, batches), strict=True)
            )
            self.record(name, {"loss": optimizer.run(fit, child.network, *examples)})
        else:
            self.record(name, optimizer.descend(child.losses, batches))

    def reflect(self) -> None:
        """What happens now and then: new targets, a new Q copy, a search, new inferred rewards."""
        model, settings = self.model, self.settings
        if self._due(settings.target_every):
            for trainer in self.trainers.values():
                trainer.dqn.refresh_target()
        searches = self._due(settings.search_every)
        if not self.empathy or not (searches or self._due(INFER_EVERY)):
            return
        if model.emote and model.selfish:
            model.emote.q_copy.load_state_dict(model.selfish.online.state_dict())
        if searches:
            self.empathy.refit_imaginations()
        self.empathy.infer()
        if model.emote and "emote" not in self.optimizers:
            with torch.no_grad():
                batch = next(self.empathy.batches("emote", 1, self.rounds_done))
                self.record("emote", stacked([model.emote.losses(batch)]))

    def report(self) -> dict[str, Array]:
        """Each seed's figures since the last report, by their names in TensorBoard."""
        figures = self.tally.take()
        for agent, events in self.model.inferred_rewards().items():
            figures |= {f"inferred/{agent}/{event}": values for event, values in events.items()}
        return {name: values for name, values in figures.items() if not np.isnan(values).all()}

    def get_state(self) -> dict[str, Any]:
        """All that an exact resume needs, but for the model's and the optimizers' own state."""
        return {
            "rounds_done": self.rounds_done,
            "tally": copy.deepcopy(self.tally.sums),
            "replays": [replay.get_state() for replay in self._all_replays()],
        }

    def set_state(self, state: Mapping[str, Any]) -> None:
        self.rounds_done = self._before = state["rounds_done"]
        self.tally.sums = copy.deepcopy(state["tally"])
        for replay, saved in zip(self._all_replays(), state["replays"], strict=True):
            replay.set_state(saved)

    def _all_replays(self) -> list[Replay]:
        own = [trainer.replay for trainer in self.trainers.values()]
        return [*own, *(self.empathy.replays() if self.empathy else [])]

    def _due(self, every: int) -> bool:
        return self.finished or self.rounds_done // every > self._before // every

    def _slots(self, name: str, count: int) -> Array:
        rows = count * self.settings.batch
        draws = uniform(self.settings.seed_list, name, self.rounds_done, rows)
        return self.trainers[name].replay.slots(draws)

    def record(self, name: str, history: Losses) -> None:
        """`history` holds figures shaped [minibatches, seeds]."""
        for key, figures in history.items():
            total = figures.numpy(force=True).sum(0)
            if not np.isfinite(total).all():
                seed = self.settings.seed_list[np.isfinite(total).argmin()]
                raise RunError(
                    f"the {name} loss of seed {seed} is not finite after {self.rounds_done:,} "
                    "rounds; try a lower learning_rate, or smaller rewards"
                )
            tag = f"loss/{name}" if key == "loss" else f"{name}/{key}"
            self.tally.add(tag, total, len(figures))

    def _count_episodes(self, steps: Steps) -> None:
        settings, (rounds, worlds) = self.settings, steps.ended.nonzero()
        seeds = worlds // settings.worlds
        episodes = np.bincount(seeds, minlength=settings.seeds)
        totals = np.zeros((settings.seeds, steps.outcome.shape[2]))
        np.add.at(totals, seeds, steps.outcome[rounds, worlds])
        for name, total in zip(self.model.task.outcomes, totals.T, strict=True):
            self.tally.add(f"episodes/{name}", total, episodes)
