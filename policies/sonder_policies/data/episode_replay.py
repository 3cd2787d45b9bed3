"""A replay whose rows are spread evenly over whole episodes.

Where episodes have one length, all worlds pass through them in step, so the latest rows would come
from one part of an episode alone.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sonder_envs.arrays import Array, Rows
from sonder_envs.jit import jit
from sonder_envs.rollout import Sample
from sonder_policies.clock import Clock
from sonder_policies.data.batches import by_seed
from sonder_policies.data.replay import Replay

HOLD, RELEASE = range(2)


class EpisodeReplay(Replay):
    """Each world holds a reservoir of `per_episode` rows for each group, and releases it when its
    episode ends. A row's `weight` is how many rows of that episode it stands for.

    Until half of a seed's worlds have ended an episode, open ones are released too, with weight 0.
    """

    def __init__(
        self, seeds: int, capacity: int, groups: int, worlds: int, per_episode: int
    ) -> None:
        super().__init__(seeds, capacity, groups)
        self.per_episode = per_episode
        self.seen = np.zeros((seeds, worlds, groups), np.int64)
        self.episodes = np.zeros(seeds, np.int64)
        self.held: dict[str, Array] = {}

    def keep(
        self, name: str, sample: Sample, groups: Array | int, ended: Array, clock: Clock
    ) -> None:
        # A sample may have more or fewer rows than the rollout has rounds.
        last = np.zeros(sample[1].shape, bool)
        if len(last) == len(ended):
            last = ended
        else:
            rows = (np.arange(len(ended)) + 1) * len(last) // len(ended) - 1
            np.logical_or.at(last, rows.clip(0), ended)
        table, groups, draws = self._by_seed(name, sample, groups, clock)
        self.add_episodes(table, groups, by_seed(last, len(self.added)), draws)

    def add_episodes(self, rows: Rows, groups: Array, ended: Array, draws: Array) -> None:
        """Rows go round by round, each with every world. `ended` marks an episode's last."""
        groups = np.require(groups, np.int8, ["C", "W"])
        counters = self.seen, self.episodes, self.added
        ended = np.require(ended, bool, ["C", "W"])
        copies, weights = _plan(groups, ended, draws, *counters, self.per_episode, self.capacity)
        for name, array in rows.items():
            new = np.require(array.reshape(-1, *array.shape[2:]), None, ["C", "W"])
            if name not in self.held:
                self.held[name] = self._zeros(self.seen.size * self.per_episode, new)
            _carry_out(copies, *map(_as_bytes, (new, self.held[name], self._field(name, new))))
        released = copies[:, 0] == RELEASE
        self._store("weight", copies[released, 2], weights[released])

    def get_state(self) -> dict[str, Any]:
        held = {name: array.copy() for name, array in self.held.items()}
        opened = {"seen": self.seen.copy(), "episodes": self.episodes.copy(), "held": held}
        return super().get_state() | {"open": opened}

    def set_state(self, state: Mapping[str, Any]) -> None:
        super().set_state(state)
        if opened := state.get("open"):
            self.seen[:], self.episodes[:] = opened["seen"], opened["episodes"]
            self.held = {name: array.copy() for name, array in opened["held"].items()}


def _as_bytes(array: Array) -> Array:
    return array.reshape(len(array), -1).view(np.uint8)


@jit()
def _plan(
    groups: Array,
    ended: Array,
    draws: Array,
    seen: Array,
    episodes: Array,
    added: Array,
    size: int,
    capacity: int,
) -> tuple[Array, Array]:
    """The copies to make, in order, each (HOLD or RELEASE, from, to), and a release's weight."""
    (seeds, rows), (_, worlds, kinds) = groups.shape, seen.shape
    copies = np.empty((2 * groups.size + seen.size * size, 3), np.int64)
    weights, count = np.empty(len(copies), np.float32), 0
    for seed in range(seeds):
        # One more pass over the worlds releases the open episodes, while few have ended.
        for row in range(rows + worlds):
            world, is_open = row % worlds, row >= rows
            first = (seed * worlds + world) * kinds
            group = -1 if is_open else groups[seed, row]
            if group >= 0:
                before = seen[seed, world, group]
                seen[seed, world, group] += 1
                place = before if before < size else int(draws[seed, row] * (before + 1))
                if place < size:
                    _note(copies[count], HOLD, seed * rows + row, (first + group) * size + place)
                    count += 1
            if not (2 * episodes[seed] < worlds if is_open else ended[seed, row]):
                continue
            for kind in range(kinds):
                held = min(seen[seed, world, kind], size)
                for place in range(held):
                    slot = (seed * kinds + kind) * capacity + added[seed, kind] % capacity
                    _note(copies[count], RELEASE, (first + kind) * size + place, slot)
                    weights[count] = 0 if is_open else seen[seed, world, kind] / held
                    added[seed, kind] += 1
                    count += 1
            if not is_open:
                seen[seed, world] = 0
                episodes[seed] += 1
    return copies[:count], weights[:count]


@jit()
def _note(copy: Array, kind: int, source: int, target: int) -> None:
    # Assigning a whole row would compile Numba's error message for it, which takes seconds.
    copy[0], copy[1], copy[2] = kind, source, target


@jit(boundscheck=True)
def _carry_out(copies: Array, new: Array, held: Array, rings: Array) -> None:
    for index in range(len(copies)):
        kind, source, target = copies[index, 0], copies[index, 1], copies[index, 2]
        values, out = (new[source], held[target]) if kind == HOLD else (held[source], rings[target])
        for byte in range(len(out)):
            out[byte] = values[byte]
