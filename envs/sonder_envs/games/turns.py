"""A seat's decisions in a game's worlds, as a `Turn`."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from sonder_envs.arrays import Array
from sonder_envs.games import batch
from sonder_envs.games.engine import Engine
from sonder_envs.games.ledger import Ledger
from sonder_envs.games.simultaneous import rounds
from sonder_envs.games.symbols import SCRIPTS
from sonder_envs.rollout import Rollout

# Draws of a move's key.
NOISE, ACTOR = 0, 2


class GameTurn:
    """A `Turn`. A script needs none of its arrays, so each is made when it is first read."""

    def __init__(
        self,
        engine: Engine,
        seat: int,
        rollout: Rollout | None = None,
        row: int = 0,
        ledger: Ledger | None = None,
    ) -> None:
        self.engine, self.seat, self._rollout, self._row = engine, seat, rollout, row
        self._ledger = ledger

    @cached_property
    def worlds(self) -> Array:
        worlds = np.empty(len(self.engine.worlds), np.int64)
        return worlds[: batch.list_turns(self.engine.worlds, self.seat, worlds)]

    @property
    def first(self) -> Array:
        return self.engine.worlds["round"][self.worlds] == 0

    @cached_property
    def views(self) -> tuple[Array, ...]:
        return tuple(array[self.worlds] for array in self.engine.observe(self.seat))

    @property
    def observation(self) -> Array:
        return self.views[0]

    @property
    def legal(self) -> Array:
        return self.views[1]

    @property
    def raw(self) -> Sequence[Any]:
        pairs = zip(self.observation.copy(), self.legal.astype(np.int8), strict=True)
        return [{"observation": entries, "action_mask": mask} for entries, mask in pairs]

    @property
    def draws(self) -> Array:
        return self._chance[1, self.worlds]

    def take(self, actions: Array) -> None:
        engine, rollout, row, every = self.engine, self._rollout, self._row, self.played(actions)
        if rollout is not None and self.seat == engine.task.learner:
            rollout.steps.action[row] = every
        if self._ledger is not None:
            return self._ledger.move(self.seat, every, rollout, row)
        if rollout is None:
            return engine.move(self.seat, every)
        engine.move(self.seat, every, rollout.steps.reward[row], rollout.moves, row)

    def played(self, actions: Array) -> Array:
        """From the actions for `worlds` or for all, those for all, with the seat's noise."""
        engine, agent = self.engine, self.engine.game.agents[self.seat]
        if len(actions) < len(engine.worlds):
            given, actions = actions, np.zeros(len(engine.worlds), np.int8)
            actions[self.worlds] = given
        if agent.noise and agent.policy not in (None, *SCRIPTS):
            # A seat without a script gets random legal moves from the engine.
            actions = np.where(
                self._noise < agent.noise, engine.scripted_actions(self.seat), actions
            )
        return np.ascontiguousarray(actions, np.int8)

    @property
    def _noise(self) -> Array:
        return self._chance[0]

    @cached_property
    def _chance(self) -> Array:
        draws = np.empty((2, len(self.engine.worlds)))
        batch.draw_for_turns(self.engine.rules, self.engine.worlds, draws)
        return draws


class Round:
    """What the turns of one round of simultaneous moves share. Arrays are [seats, worlds, ...]."""

    def __init__(self, engine: Engine, views: rounds.Views) -> None:
        self.engine, self.views = engine, views
        self.actions = np.full(views[1].shape[:2], -1, np.int8)
        self.worlds = np.arange(len(engine.worlds))

    @cached_property
    def first(self) -> Array:
        return self.engine.worlds["round"] == 0

    @cached_property
    def draws(self) -> Array:
        return self.draw(ACTOR)

    def draw(self, number: int) -> Array:
        draws = np.empty(self.actions.shape)
        rounds.draw_for_seats(self.engine.rules, self.engine.worlds, number, draws)
        return draws


class RoundTurn(GameTurn):
    """A `Turn` in every world, whose actions wait until all seats have chosen."""

    def __init__(self, shared: Round, seat: int) -> None:
        self.engine, self.seat, self._shared = shared.engine, seat, shared
        self.worlds, self.views = shared.worlds, (shared.views[0][seat], shared.views[1][seat])

    @property
    def first(self) -> Array:
        return self._shared.first

    @property
    def draws(self) -> Array:
        return self._shared.draws[self.seat]

    def take(self, actions: Array) -> None:
        self._shared.actions[self.seat] = self.played(actions)

    @property
    def _noise(self) -> Array:
        return self._shared.draw(NOISE)[self.seat]
