"""A game behind the batch interface of training: the learner acts, and the others follow."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from sonder_envs.games import batch
from sonder_envs.games.engine import Engine
from sonder_envs.games.game import Game
from sonder_envs.games.state import WORLD
from sonder_envs.task import Array, Rollout, blank_rollout

FrozenPolicy = Callable[[Engine, int], Array]
"""Gives a seat's actions, as int8, in every world of an engine."""


class GameWorlds:
    """One world for each key. A seat plays its script unless `frozen` has a policy for it."""

    def __init__(
        self,
        game: Game,
        keys: Sequence[int] | Array,
        frozen: Mapping[int, FrozenPolicy] | None = None,
    ) -> None:
        self.engine = Engine(game, len(keys))
        self.task = self.engine.task
        seats = range(len(game.agents))
        self._policies = {seat: (frozen or {}).get(seat, Engine.scripted_actions) for seat in seats}
        self._before, self._after = seats[: game.learner], seats[game.learner + 1 :]
        self._spare = np.zeros(1, WORLD)
        self.engine.reset(keys)
        self._open_episodes()

    def new_rollout(self, rounds: int, moves: bool = False, prospects: bool = False) -> Rollout:
        return blank_rollout(self.task, rounds, len(self.engine.worlds), moves, prospects)

    def observe(self, rollout: Rollout, row: int) -> None:
        engine, steps = self.engine, rollout.steps
        batch.observe_worlds(
            engine.rules,
            engine.worlds,
            engine.cells,
            self.task.learner,
            steps.observation[row],
            steps.legal[row],
        )

    def step(self, rollout: Rollout, row: int) -> None:
        engine, (steps, moves, prospects) = self.engine, rollout
        if prospects is not None:
            batch.look_ahead(engine.rules, engine.worlds, engine.cells, self._spare, prospects, row)
        reward = steps.reward[row]
        engine.move(self.task.learner, steps.action[row], reward, moves, row)
        for seat in (*self._after, *self._before):
            engine.move(seat, self._policies[seat](engine, seat), reward, moves, row)
        batch.finish_steps(engine.rules, engine.worlds, engine.cells, steps, row)
        self._open_episodes()

    def get_state(self) -> dict[str, Any]:
        return self.engine.get_state()

    def set_state(self, state: Mapping[str, Any]) -> None:
        self.engine.set_state(state)

    def _open_episodes(self) -> None:
        """In a new episode, the seats ahead of the learner move before it first decides."""
        for seat in self._before:
            self.engine.move(seat, self._policies[seat](self.engine, seat))
