"""What a population remembers. Every array has a leading axis of seeds."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch

from sonder_envs.arrays import Array, Rows
from sonder_envs.jit import jit
from sonder_envs.rollout import Sample
from sonder_policies.clock import Clock
from sonder_policies.data.batches import Batch, as_batch, by_seed, rows_by_seed


@jit()
def _deal(
    groups: Array, draws: Array, added: Array, capacity: int, limit: int
) -> tuple[Array, Array]:
    """Which rows to keep and the slots that they take, both counted across the seeds."""
    seeds, rows = groups.shape
    sources, slots = np.empty(groups.size, np.int64), np.empty(groups.size, np.int64)
    kept = 0
    for seed in range(seeds):
        stop, left = added[seed] + limit, np.zeros(added.shape[1], np.int64)
        for each in groups[seed]:
            left[each] += each >= 0
        for row in range(rows):
            group = groups[seed, row]
            if group < 0:
                continue
            # Selection sampling: every row of a group is as likely to be among its `limit`.
            if draws[seed, row] * left[group] < stop[group] - added[seed, group]:
                sources[kept] = seed * rows + row
                ring = seed * added.shape[1] + group
                slots[kept] = ring * capacity + added[seed, group] % capacity
                added[seed, group] += 1
                kept += 1
            left[group] -= 1
    return sources[:kept], slots[:kept]


class Replay:
    """The latest `capacity` rows of each group, so that common rows never push out rare ones.

    A group takes at most `limit` rows from one call, which spreads it over a longer time.
    """

    def __init__(self, seeds: int, capacity: int, groups: int = 1, limit: int = 0) -> None:
        self.capacity, self.limit = capacity, limit or capacity
        self.added = np.zeros((seeds, groups), np.int64)
        self.fields: dict[str, Any] = {}

    def keep(
        self, name: str, sample: Sample, groups: Array | int, ended: Array, clock: Clock
    ) -> None:
        """Adds the rows of a rollout that count, each to its group. `ended` is the rollout's."""
        self.add_grouped(*self._by_seed(name, sample, groups, clock))

    def _by_seed(
        self, name: str, sample: Sample, groups: Array | int, clock: Clock
    ) -> tuple[Rows, Array, Array]:
        (rows, kept), seeds = sample, len(self.added)
        groups = by_seed(np.where(kept, np.asarray(groups, np.int8), np.int8(-1)), seeds)
        return rows_by_seed(rows, seeds), groups, clock.draws(f"keeping {name}", groups.shape[1])

    def add_grouped(self, rows: Rows, groups: Array, draws: Array) -> None:
        """`groups` [seeds, rows] gives each row's group, or -1 to leave it out. `draws`, one in
        [0, 1) for each row, choose among those of a group that is over its limit."""
        groups = np.require(groups, np.int8, ["C", "W"])
        sources, slots = _deal(groups, draws, self.added, self.capacity, self.limit)
        for name, array in rows.items():
            self._store(name, slots, array.reshape(-1, *array.shape[2:]).take(sources, axis=0))

    def add(self, rows: Rows) -> None:
        """Every row, for a replay of one group. They must fit its capacity."""
        count = next(iter(rows.values())).shape[1]
        start = int(self.added[0, 0]) % self.capacity
        fits = min(count, self.capacity - start)
        for name, array in rows.items():
            values = self._put(array)
            rings = self._field(name, array[0]).reshape(len(array), -1, *array.shape[2:])
            rings[:, start : start + fits] = values[:, :fits]
            rings[:, : count - fits] = values[:, fits:count]
        self.added[:, 0] += count

    def _store(self, name: str, slots: Array, rows: Array) -> None:
        self._field(name, rows)[self._put(slots)] = self._put(rows)

    def _field(self, name: str, rows: Array) -> Any:
        if name not in self.fields:
            self.fields[name] = self._zeros(self.added.size * self.capacity, rows)
        return self.fields[name]

    @property
    def counts(self) -> Array:
        """How many rows each group holds: [seeds, groups]."""
        return np.minimum(self.added, self.capacity)

    def sample(self, draws: Array) -> Batch:
        """A row for each draw in [0, 1), [seeds, rows]. Each group with rows is equally likely."""
        return self.take(self.slots(draws))

    def minibatches(self, name: str, count: int, clock: Clock) -> Iterator[Batch]:
        """`name` picks the random stream."""
        draws = clock.draws(name, count, clock.settings.batch)
        return (self.sample(draws[:, index]) for index in range(count))

    def slots(self, draws: Array) -> Array:
        counts, seed = self.counts, np.arange(len(draws))[:, None]
        if counts.shape[1] == 1:
            rows = np.multiply(draws, counts, out=np.empty(draws.shape, np.int64), casting="unsafe")
            rows += seed * self.capacity
            return rows
        filled_first = np.argsort(counts == 0, axis=1, kind="stable")
        within, rank = np.modf(draws * (counts > 0).sum(1, keepdims=True))
        group = filled_first[seed, rank.astype(np.int64)]
        row = (within * counts[seed, group]).astype(np.int64)
        return (seed * counts.shape[1] + group) * self.capacity + row

    def everything(self) -> Batch:
        """Every row. Seeds with fewer are padded, and `valid` is false there."""
        valid = (np.arange(self.capacity) < self.counts[..., None]).reshape(len(self.added), -1)
        order = np.argsort(~valid, axis=1, kind="stable")[:, : max(1, valid.sum(1).max())]
        slots = order + valid.shape[1] * np.arange(len(valid))[:, None]
        return self.take(slots) | {"valid": torch.from_numpy(valid.take(slots))}

    def take(self, slots: Array) -> Batch:
        return as_batch({name: array.take(slots, axis=0) for name, array in self.fields.items()})

    def get_state(self) -> dict[str, Any]:
        """Each ring is cut where the fullest one ends."""
        fields = {
            name: self._copy(field.reshape(-1, self.capacity, *field.shape[1:])[:, : self._used])
            for name, field in self.fields.items()
        }
        return {"added": self.added.copy(), "fields": fields}

    def set_state(self, state: Mapping[str, Any]) -> None:
        self.added, self.fields = state["added"].copy(), {}
        slots = np.add.outer(self.capacity * np.arange(self.added.size), np.arange(self._used))
        for name, rings in state["fields"].items():
            self._store(name, slots.ravel(), rings.reshape(-1, *rings.shape[2:]))

    @property
    def _used(self) -> int:
        return max(1, self.counts.max())

    def _zeros(self, count: int, rows: Array) -> Any:
        return np.zeros((count, *rows.shape[1:]), rows.dtype)

    def _put(self, array: Array) -> Any:
        return array

    def _copy(self, rows: Any) -> Array:
        return rows.copy()


@jit()
def _admit(groups: Array, situations: Array, met: Array, quota: int) -> None:
    for seed, row in np.ndindex(groups.shape):
        if groups[seed, row] >= 0:
            place = (seed, groups[seed, row], situations[seed, row] % met.shape[2])
            if met[place] < quota:
                met[place] += 1
            else:
                groups[seed, row] = -1


class VariedReplay(Replay):
    """For what never goes stale: a group takes only the first rows of each `situation`, so the
    places where the learner ends up spending its time do not crowd out the others."""

    SITUATIONS, QUOTA = 4093, 2

    def __init__(self, seeds: int, capacity: int, groups: int) -> None:
        super().__init__(seeds, capacity, groups)
        self.met = np.zeros((seeds, groups, self.SITUATIONS), np.uint8)

    def add_grouped(self, rows: Rows, groups: Array, draws: Array) -> None:
        if "situation" in rows:
            groups = np.array(groups, np.int8, order="C")
            _admit(groups, rows["situation"], self.met, self.QUOTA)
        super().add_grouped(rows, groups, draws)

    def get_state(self) -> dict[str, Any]:
        return super().get_state() | {"met": self.met.copy()}

    def set_state(self, state: Mapping[str, Any]) -> None:
        super().set_state(state)
        self.met = state["met"].copy()
