"""The batched engine: many worlds of one game, stepped a seat at a time."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sonder_envs.arrays import Array
from sonder_envs.games import batch, threaded
from sonder_envs.games.description import describe
from sonder_envs.games.game import Game
from sonder_envs.games.integrity import check_worlds
from sonder_envs.games.moves import Moves
from sonder_envs.games.paths import SEARCHES
from sonder_envs.games.state import WORLD, compile_rules
from sonder_envs.rollout import Steps
from sonder_envs.threads import call_on_threads, usable_threads


class Engine:
    """`worlds` holds one WORLD record a world, and `cells` their maps.

    With more `threads` than one, it steps on Numba's threads, and gives the same results.
    """

    def __init__(self, game: Game, count: int = 1, threads: int = 1) -> None:
        if threads < 1:
            raise ValueError(f"threads must be 1 or more, not {threads}")
        self.game, self._threads = game, threads
        self.task = describe(game)
        self.rules = compile_rules(game)
        self.worlds = np.zeros(count, WORLD)
        maps = 3 if self.rules[0]["regrows"] else 1
        self.cells = np.zeros((count, maps * len(game.layout.terrain) + 1), np.uint8)
        self.entries = len(self.task.observation.sizes)
        self.search = np.zeros(threads, SEARCHES)
        self._unpaid = np.zeros(count, np.float32)

    def reset(self, keys: Sequence[int] | Array) -> None:
        """Starts an episode in every world. Equal keys give equal pellets and script noise."""
        if len(keys) != len(self.worlds):
            raise ValueError(f"{len(self.worlds)} worlds need as many keys, not {len(keys)}")
        batch.reset_worlds(self.rules, self.worlds, self.cells, np.asarray(keys, np.uint64))

    def observe(self, seat: int) -> tuple[Array, Array]:
        """A seat's observations [worlds, entries] and legal actions [worlds, actions]."""
        observation = np.empty((len(self.worlds), self.entries), np.uint8)
        legal = np.empty((len(self.worlds), self.task.actions), np.bool_)
        batch.observe_worlds(self.rules, self.worlds, self.cells, seat, observation, legal)
        return observation, legal

    def scripted_actions(self, seat: int) -> Array:
        """What a seat's script does now; a seat without one moves at random."""
        actions = np.empty(len(self.worlds), np.int8)
        self._run("script_worlds", seat, self.search, actions)
        return actions

    def move(
        self,
        seat: int,
        actions: Array,
        reward: Array | None = None,
        moves: Moves | None = None,
        row: int = 0,
    ) -> None:
        """`seat` takes its actions (int8) in the worlds where it has the turn."""
        reward = self._unpaid if reward is None else reward
        batch.check_actions(len(self.worlds), actions)
        self._run("move_worlds", seat, actions, reward, moves, row)

    def finish(self, steps: Steps, row: int) -> None:
        """Writes how the learner's step ended, and restarts the episodes that are over."""
        self._run("finish_steps", steps, row)

    def _run(self, name: str, *arguments: Any) -> None:
        arguments = (self.rules, self.worlds, self.cells, *arguments)
        if self._threads > 1 and usable_threads() > 1:
            call_on_threads(self._threads, getattr(threaded, name), *arguments, self._threads)
        else:
            getattr(batch, name)(*arguments, (0, len(self.worlds)))

    def snapshots(self) -> Array:
        """Each world as a row of bytes: its record, then its cells."""
        return np.hstack([self.worlds.view(np.uint8).reshape(len(self.worlds), -1), self.cells])

    def load_snapshots(self, snapshots: Array) -> None:
        """Takes those worlds as its own, however many they are."""
        records, cells = np.split(np.asarray(snapshots, np.uint8), [WORLD.itemsize], axis=1)
        if cells.shape[1] != self.cells.shape[1]:
            raise ValueError(f"these are not worlds of {self.game.name}")
        self.worlds, self.cells = records.copy().view(WORLD)[:, 0], cells.copy()
        self._unpaid = np.zeros(len(cells), np.float32)

    def get_state(self) -> dict[str, Any]:
        records = self.worlds.view(np.uint8).reshape(len(self.worlds), -1)
        return {"worlds": records.copy(), "cells": self.cells.copy()}

    def set_state(self, state: Mapping[str, Any]) -> None:
        self.worlds.view(np.uint8)[:] = np.ravel(state["worlds"])
        self.cells[:] = state["cells"]
        check_worlds(self.rules, self.worlds, self.cells)
