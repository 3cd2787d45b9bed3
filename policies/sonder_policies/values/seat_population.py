"""Many seeds' models of one seat, learned together on a device: play, replay and updates."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from sonder_envs.rollout import Rollout
from sonder_policies.actors.frozen import RandomActor
from sonder_policies.collection.collector import Collector
from sonder_policies.data.batches import Batch, Losses, by_seed
from sonder_policies.layers import Perceptron
from sonder_policies.learners.backends.cuda.actors import epsilon_greedy
from sonder_policies.learners.backends.cuda.comparing import require_same_update
from sonder_policies.learners.backends.cuda.draws import DeviceDraws
from sonder_policies.learners.backends.cuda.fused_adam import FusedAdam
from sonder_policies.learners.backends.cuda.graphs import Graphs
from sonder_policies.learners.backends.cuda.storage import DeviceAdam, move_to
from sonder_policies.learners.backends.cuda.threads import upload
from sonder_policies.learners.backends.cuda.trial import passes
from sonder_policies.learners.backends.cuda.worlds import worlds_on
from sonder_policies.problem import Problem
from sonder_policies.rng import episode_keys
from sonder_policies.settings import TrainingSettings
from sonder_policies.values import seat_model
from sonder_policies.values.events import valued_transitions
from sonder_policies.values.seat_model import HEADS, ROLLOUT, WORLDS, Events, SeatModel


def is_trusted(
    problem: Problem, models: Sequence[SeatModel], settings: TrainingSettings, device: torch.device
) -> bool:
    """Whether the kernels cover these models, and give the reference's update."""
    columns, first = _columns_of(models), models[0]
    outputs = problem.task.actions * len(HEADS) * len(columns)
    if outputs > seat_model.HIDDEN or len(first.symmetries.entries) > 1:
        return False
    return passes("the seat model", settings, check_seats, problem, first.seat, columns, device)


def _columns_of(models: Sequence[SeatModel]) -> list[int]:
    return sorted({column for model in models for column in model.events.columns.tolist()})


class SeatPopulation:
    """As `SeatModel.learning`, beside the game's scripts and a learner that moves at random.

    Its network has heads for the events of all the `models`. A seed's unseen ones count for
    nothing.
    """

    def __init__(
        self,
        problem: Problem,
        models: Sequence[SeatModel],
        device: torch.device,
        adam: type[DeviceAdam] = FusedAdam,
    ) -> None:
        self.models, self.device, first = models, device, models[0]
        self._seat, self._schedule = first.seat, seat_model.schedule(first.rounds)
        seeds, columns = [model.seed for model in models], _columns_of(models)
        self._places = [np.searchsorted(columns, model.events.columns) for model in models]
        self._shape = problem.task.actions, len(HEADS), len(columns)
        outputs = int(np.prod(self._shape))
        self.module = Perceptron(first.network.encode, seat_model.HIDDEN, outputs, seeds, "seat")
        for ours, place, own in self._weights():
            ours[place] = own
        move_to(self.module, device)
        self.optimizer = adam(self.module, seat_model.RATE)
        self._set_events(columns)
        keys = np.concatenate([episode_keys(seed, "seat", WORLDS) for seed in seeds])
        at_random = dict.fromkeys([*problem.task.learners, self._seat], RandomActor())
        self._worlds = worlds_on(device, Collector(problem, keys, at_random).env, [self._seat])
        self._graphs = Graphs(device)
        self._to_play, self._to_sample = (DeviceDraws(seeds, n, device) for n in ("seat", "seats"))
        self._capacity = min(seat_model.CAPACITY, len(self._schedule) * ROLLOUT * WORLDS)
        self.replay: Batch = {}
        """[seeds, capacity + 1, ...]. The last slot takes the rows that do not count."""
        self._seeds = torch.arange(len(seeds), device=device)[:, None]
        self.added, self.squares = torch.zeros_like(self._seeds), torch.zeros_like(self._units)
        self._aim = self._seeds.new_zeros(len(seeds), WORLDS)
        self._epsilon = upload(np.array([seat_model.EPSILON]), device)

    def learning(self) -> Iterator[float]:
        """Yields the share done. At its end, each of the `models` has its weights."""
        for done, (speed, updates) in enumerate(self._schedule):
            self.play(done)
            self.optimizer.slow_to(speed)
            self.update(done, updates)
            yield (done + 1) / len(self._schedule)
        self.module.cpu()
        for ours, place, own in self._weights():
            own[:] = ours[place]

    def play(self, done: int) -> None:
        draws, changed = self._to_play(done, ROLLOUT, 2, WORLDS), [*self._worlds.changed, self._aim]
        rollout = self._graphs.run(self._play, draws, changed=changed, key="play")
        table, counts = valued_transitions(rollout, self._seat)
        rows: Any = {name: by_seed(each, len(self.models)) for name, each in table.items()}
        kept: Any = by_seed(counts, len(self.models))
        rows["amounts"] = (rows["amounts"][..., self._columns] / self._units[:, None]).float()
        self.squares += (rows["amounts"].square() * kept[..., None]).sum(1)
        slots = ((self.added + kept.cumsum(1) - 1) % self._capacity).where(kept, self._capacity)
        self.added += kept.sum(1, keepdim=True)
        for name, each in rows.items():
            if name not in self.replay:
                self.replay[name] = each.new_zeros(len(each), self._capacity + 1, *each.shape[2:])
            self.replay[name][self._seeds, slots] = each

    def update(self, done: int, count: int) -> Losses:
        draws, changed = self._to_sample(done, count, seat_model.BATCH), self.optimizer.prepare()
        return self._graphs.run(self._update, draws, changed=changed, key="update")

    @torch.no_grad()
    def _play(self, draws: Tensor) -> Rollout:
        def seek(observation: Tensor, legal: Tensor, row: int) -> Tensor:
            is_fresh = self._worlds.worlds["round"].view(self._aim.shape) == 0
            fresh = (draws[:, row, 0] * self._aim_counts).long()
            self._aim.copy_(fresh.where(is_fresh, self._aim))
            event, sign = self._aims[self._seeds, self._aim].flatten(0, 1).unbind(-1)
            heads = self._heads(observation.view(*self._aim.shape, -1))
            heads = heads.take_along_dim(event.view(-1, 1, 1, 1), -1)[..., 0]
            q, chance = seat_model.seeking_values(heads, sign), draws[:, row, 1].flatten()
            return epsilon_greedy(self._worlds, q, legal[0], chance.contiguous(), self._epsilon)

        with self.optimizer.passes():
            return self._worlds.play(ROLLOUT, seek, moves=True)

    def _update(self, draws: Tensor) -> Losses:
        weights = seat_model.rarity(self.squares, self.added.clamp_min(1)) * self._shares
        weights = (weights * (self.added > 0)).float()
        is_prize: Any = self._is_prize.repeat_interleave(draws.shape[2], 0)

        def losses(batch: Batch) -> Losses:
            rows: Any = {name: each.flatten(0, 1) for name, each in batch.items()}
            with torch.no_grad():
                after: Any = self._heads(batch["next_observation"])
                wanted: Any = seat_model.targets(rows, after, is_prize)
            taken = rows["action"].long().clamp_min(0).view(-1, 1, 1, 1)
            errors = self._heads(batch["observation"]).take_along_dim(taken, 1)[:, 0] - wanted
            squares = errors.square().view(len(weights), -1, weights.shape[1]).mean(1)
            return {"loss": (squares * weights).sum(1)}

        slots = (draws * self.added.clamp_max(self._capacity)[..., None]).long().unbind(1)
        batches = ({k: v[self._seeds, each] for k, v in self.replay.items()} for each in slots)
        with self.optimizer.passes():
            return self.optimizer.sgd_steps(losses, batches)

    def _heads(self, observation: Tensor) -> Tensor:
        """[seeds * rows, actions, HEADS, events]. The last entry says that no view is turned."""
        return self.module(pad(observation, (0, 1))).view(-1, *self._shape)

    def _set_events(self, columns: list[int]) -> None:
        shape = len(self.models), len(columns)
        units, shares, is_prize = np.ones(shape), np.zeros(shape), np.zeros(shape, bool)
        aims, counts = np.zeros((shape[0], 2 * shape[1], 2), int), np.zeros((shape[0], 1))
        for seed, (model, places) in enumerate(zip(self.models, self._places, strict=True)):
            units[seed, places], is_prize[seed, places] = model.events.units, model.events.is_prize
            event, sign = seat_model.aims_of(model.events.is_prize).T
            aims[seed, : len(event)] = np.column_stack([places[event], sign])
            counts[seed], shares[seed, places] = len(event), 1 / len(places)
        tables = np.array(columns), units, shares, is_prize, aims, counts
        self._columns, self._units, self._shares, self._is_prize, self._aims, self._aim_counts = (
            upload(table, self.device) for table in tables
        )

    def _weights(self) -> Iterator[tuple[Tensor, Any, Tensor]]:
        """Each weight of each model, after the population's and its place in that."""
        every = np.arange(np.prod(self._shape)).reshape(self._shape)
        for seed, (model, places) in enumerate(zip(self.models, self._places, strict=True)):
            outputs = torch.from_numpy(every[..., places].flatten())
            where = seed, seed, seed, (seed, outputs), (seed, slice(None), outputs)
            both = zip(self.module.weights(), where, model.network.weights(), strict=True)
            yield from ((ours.detach(), place, own.detach()[0]) for ours, place, own in both)


def check_seats(
    problem: Problem, seat: int, columns: list[int], device: torch.device
) -> dict[str, float]:
    """Two seeds update from one rollout, in the kernels and in plain torch."""
    ones = np.ones(len(columns))
    events = Events(np.array(columns), ones, np.arange(len(columns)) % 2 == 0, ones)
    models = [SeatModel(problem.task, seat, events, ROLLOUT * WORLDS, seed) for seed in range(2)]
    ours, plain = (SeatPopulation(problem, models, device, k) for k in (FusedAdam, DeviceAdam))
    ours.play(0)
    plain.replay, plain.added, plain.squares = ours.replay, ours.added, ours.squares
    return require_same_update(lambda population: population.update(0, 2), ours, plain)
