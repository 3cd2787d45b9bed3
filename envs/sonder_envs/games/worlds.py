"""A game as a `VectorEnv`."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from sonder_envs.arrays import Array
from sonder_envs.games import batch
from sonder_envs.games.engine import Engine
from sonder_envs.games.game import Game
from sonder_envs.games.moves import game_rollout
from sonder_envs.games.state import WORLD
from sonder_envs.games.symbols import SCRIPTS
from sonder_envs.rollout import Rollout


class GameTurn:
    """A `Turn`. A script needs none of its arrays, so each is made when it is first read."""

    def __init__(
        self, engine: Engine, seat: int, rollout: Rollout | None = None, row: int = 0
    ) -> None:
        self.engine, self.seat, self._rollout, self._row = engine, seat, rollout, row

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
        if rollout is None:
            return engine.move(self.seat, every)
        if self.seat == engine.task.learner:
            rollout.steps.action[row] = every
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
                self._chance[0] < agent.noise, engine.scripted_actions(self.seat), actions
            )
        return np.ascontiguousarray(actions, np.int8)

    @cached_property
    def _chance(self) -> Array:
        draws = np.empty((2, len(self.engine.worlds)))
        batch.draw_for_turns(self.engine.rules, self.engine.worlds, draws)
        return draws


class ScriptActor:
    """A seat's script, which runs in the engine's kernel and has its noise from the world."""

    memory = np.zeros(0)

    def act(self, turn: Any) -> Array:
        return turn.engine.scripted_actions(turn.seat)


class GameWorlds:
    """One world for each key."""

    def __init__(self, game: Game, keys: Sequence[int] | Array, threads: int = 1) -> None:
        self.engine = Engine(game, len(keys), threads)
        self.task, seats = self.engine.task, range(len(game.agents))
        self.scripts = {s: ScriptActor() for s in seats if game.agents[s].policy in SCRIPTS}
        self._before = seats[: game.learner]
        self._others = (*seats[game.learner + 1 :], *self._before)
        self._all, self._spare = np.arange(len(keys)), np.zeros(1, WORLD)
        self.engine.reset(keys)

    def start(self) -> Iterator[GameTurn]:
        """In a new episode, the seats ahead of the learner move before it first decides."""
        return self._turns(self._before, None, 0)

    def new_rollout(self, rounds: int, moves: bool = False, lookahead: bool = False) -> Rollout:
        return game_rollout(self.task, rounds, len(self.engine.worlds), moves, lookahead)

    def round(self, rollout: Rollout, row: int) -> Iterator[GameTurn]:
        engine, steps = self.engine, rollout.steps
        arrays = engine.rules, engine.worlds, engine.cells
        if row == 0:
            batch.observe_worlds(*arrays, self.task.learner, steps.observation[0], steps.legal[0])
        else:
            steps.observation[row] = steps.next_observation[row - 1]
            steps.legal[row] = steps.next_legal[row - 1]
            batch.observe_restarted(*arrays, steps, row)
        if rollout.lookahead is not None:
            batch.look_ahead(*arrays, self._spare, rollout.lookahead, row)
        leading = GameTurn(engine, self.task.learner, rollout, row)
        leading.worlds, leading.views = self._all, (steps.observation[row], steps.legal[row])
        yield leading
        yield from self._turns(self._others, rollout, row)
        engine.finish(steps, row)
        if self._before:
            yield from self.start()

    def get_state(self) -> dict[str, Any]:
        return self.engine.get_state()

    def restore(self, state: Mapping[str, Any]) -> Iterator[GameTurn]:
        self.engine.set_state(state)
        return iter(())

    def _turns(self, seats: Sequence[int], rollout: Rollout | None, row: int) -> Iterator[GameTurn]:
        for seat in seats:
            if batch.has_turn(self.engine.worlds, seat):
                yield GameTurn(self.engine, seat, rollout, row)
