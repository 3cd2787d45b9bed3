"""The batched engine: many worlds of one game, stepped a seat or a round at a time."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np

from sonder_envs.arrays import Array
from sonder_envs.games import batch, conduct, threaded
from sonder_envs.games.conduct_tables import compile_conduct
from sonder_envs.games.description import describe, telling_cells
from sonder_envs.games.game import Game
from sonder_envs.games.integrity import check_worlds
from sonder_envs.games.moves import Moves
from sonder_envs.games.paths import SEARCHES
from sonder_envs.games.simultaneous import rounds
from sonder_envs.games.simultaneous.state import EXTRA, check_extras, compile_parts
from sonder_envs.games.state import WORLD, compile_rules
from sonder_envs.games.symbols import CONDUCTS, SCRIPTS
from sonder_envs.rollout import Steps
from sonder_envs.threads import call_on_threads, usable_threads
from sonder_envs.transitions import Transitions


class Engine:
    """`worlds` holds one WORLD record a world, and `cells` their maps. Where moves are
    simultaneous, `extras` holds an EXTRA record a world, and `play_round` replaces `move`.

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
        self.simultaneous = game.file.simultaneous
        self.extras = np.zeros(count * self.simultaneous, EXTRA)
        self._conducts = [self._is_conduct(agent.policy) for agent in game.agents]
        self._rules_by_script: dict[str, Array] = {}

    @cached_property
    def parts(self) -> Array:
        return compile_parts(self.game)

    @property
    def arrays(self) -> tuple[Array, ...]:
        """What the kernels of simultaneous moves take first."""
        return self.rules, self.worlds, self.cells, self.parts, self.extras

    def state(self) -> Array:
        """[worlds, task.state]: the `telling_cells`, as the first learner would see them."""
        return self.parts[0]["shown_as"][self.task.learner].take(self.cells.take(self._telling, 1))

    @cached_property
    def _telling(self) -> Array:
        return np.array(telling_cells(self.game))

    @cached_property
    def _conduct(self) -> Array:
        return compile_conduct(self.game, self.parts).repeat(self._threads)

    def reset(self, keys: Sequence[int] | Array) -> None:
        """Starts an episode in every world. Equal keys give equal pellets and script noise."""
        if len(keys) != len(self.worlds):
            raise ValueError(f"{len(self.worlds)} worlds need as many keys, not {len(keys)}")
        if self.simultaneous:
            return rounds.reset_worlds(*self.arrays, np.asarray(keys, np.uint64))
        batch.reset_worlds(self.rules, self.worlds, self.cells, np.asarray(keys, np.uint64))

    def observe(self, seat: int) -> tuple[Array, Array]:
        """A seat's observations [worlds, entries] and legal actions [worlds, actions]."""
        if self.simultaneous:
            observations, masks = self.observe_all()
            return observations[seat], masks[seat]
        observation = np.empty((len(self.worlds), self.entries), np.uint8)
        legal = np.empty((len(self.worlds), self.task.actions), np.bool_)
        batch.observe_worlds(self.rules, self.worlds, self.cells, seat, observation, legal)
        return observation, legal

    def observe_all(self) -> rounds.Views:
        """Where moves are simultaneous, every seat's side."""
        views = self._blank_views()
        rounds.observe_worlds(*self.arrays, views)
        return views

    def scripted_actions(self, seat: int, script: str | None = None) -> Array:
        """What `script`, or else the seat's own, does now; a seat without one moves at random."""
        actions = np.empty(len(self.worlds), np.int8)
        rules = self.rules if script is None else self._rules_with(script)
        if self._is_conduct(script) if script else self._conducts[seat]:
            arrays = (self.parts, self.extras, seat, self._conduct, actions)
            self._run(conduct, "conduct_worlds", rules, *arrays)
        else:
            self._run(batch, "script_worlds", rules, seat, self.search, actions)
        return actions

    def _is_conduct(self, policy: str | None) -> bool:
        """Whether `conduct.py` plays it, which also has chance for simultaneous moves."""
        return policy in CONDUCTS or (self.simultaneous and policy != "planner")

    def _rules_with(self, script: str) -> Array:
        if script not in self._rules_by_script:
            self._rules_by_script[script] = rules = self.rules.copy()
            rules["script"], rules["noise"] = SCRIPTS.index(script), 0
        return self._rules_by_script[script]

    def move(
        self,
        seat: int,
        actions: Array,
        reward: Array | None = None,
        moves: Moves | None = None,
        row: int = 0,
    ) -> None:
        """`seat` takes its actions (int8) in the worlds where it has the turn."""
        if self.simultaneous:
            raise TypeError(f"in {self.game.name} all move at once, by play_round")
        reward = self._unpaid if reward is None else reward
        batch.check_actions(len(self.worlds), actions)
        self._run(batch, "move_worlds", self.rules, seat, actions, reward, moves, row)

    def finish(self, steps: Steps, row: int) -> None:
        """Writes how the learner's step ended, and restarts the episodes that are over."""
        self._run(batch, "finish_steps", self.rules, steps, row)

    def play_round(
        self, actions: Array, views: rounds.Views, steps: Steps, moves: Transitions | None, row: int
    ) -> rounds.Views:
        """Every seat takes its actions, int8 [seats, worlds], which it chose from `views`.

        Fills the row, restarts the episodes that are over, and returns the next round's views.
        """
        if actions.shape != (len(self.task.agents), len(self.worlds)):
            raise ValueError("each seat needs one action in each world")
        after = self._blank_views()
        rounds.check_actions(actions, self.task.actions)
        arrays = (self.parts, self.extras, actions, views, after, steps, moves, row)
        self._run(rounds, "play_rounds", self.rules, *arrays)
        return after

    def _blank_views(self) -> rounds.Views:
        shape = (len(self.task.agents), len(self.worlds))
        legal = np.empty((*shape, self.task.actions), np.bool_)
        return np.empty((*shape, self.entries), np.uint8), legal

    def _run(self, module: ModuleType, name: str, rules: Array, *arguments: Any) -> None:
        arguments = (rules, self.worlds, self.cells, *arguments)
        if self._threads > 1 and usable_threads() > 1:
            call_on_threads(self._threads, getattr(threaded, name), *arguments, self._threads)
        else:
            getattr(module, name)(*arguments, (0, len(self.worlds)))

    def snapshots(self) -> Array:
        """Each world as a row of bytes: its record, its cells, and any extra record."""
        return np.hstack(list(self.get_state().values()))

    def load_snapshots(self, snapshots: Array) -> None:
        """Takes those worlds as its own, however many they are."""
        ends = np.cumsum([WORLD.itemsize, self.cells.shape[1], EXTRA.itemsize * self.simultaneous])
        records, cells, extras = np.split(np.asarray(snapshots, np.uint8), ends[:2], axis=1)
        if np.shape(snapshots)[1] != ends[-1]:
            raise ValueError(f"these are not worlds of {self.game.name}")
        self.worlds, self.cells = records.copy().view(WORLD)[:, 0], cells.copy()
        self.extras = extras.flatten().view(EXTRA)
        self._unpaid = np.zeros(len(cells), np.float32)

    def get_state(self) -> dict[str, Any]:
        records = self.worlds.view(np.uint8).reshape(len(self.worlds), -1)
        state = {"worlds": records.copy(), "cells": self.cells.copy()}
        if self.simultaneous:
            state["extras"] = self.extras.view(np.uint8).reshape(len(self.worlds), -1).copy()
        return state

    def set_state(self, state: Mapping[str, Any]) -> None:
        self.worlds.view(np.uint8)[:] = np.ravel(state["worlds"])
        self.cells[:] = state["cells"]
        check_worlds(self.game, self.rules, self.worlds, self.cells)
        if self.simultaneous:
            self.extras.view(np.uint8)[:] = np.ravel(state["extras"])
            check_extras(*self.arrays)
