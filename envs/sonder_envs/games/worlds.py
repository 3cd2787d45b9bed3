"""A game as a `VectorEnv`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from sonder_envs.arrays import Array
from sonder_envs.games import batch
from sonder_envs.games.engine import Engine
from sonder_envs.games.game import Game
from sonder_envs.games.integrity import refuse
from sonder_envs.games.ledger import Ledger
from sonder_envs.games.moves import game_rollout
from sonder_envs.games.outcomes import add_team_outcomes
from sonder_envs.games.state import WORLD
from sonder_envs.games.symbols import SCRIPTS
from sonder_envs.games.turns import GameTurn, Round, RoundTurn
from sonder_envs.rollout import Rollout


class ScriptActor:
    """The script of that name, or else the seat's own. It runs in the engine's kernel, and has
    its chance and its memory from the world."""

    memory = np.zeros(0)

    def __init__(self, name: str | None = None) -> None:
        self.name = name

    def act(self, turn: Any) -> Array:
        return turn.engine.scripted_actions(turn.seat, self.name)


def cut_short(worlds: Any, cuts: Any, coming: int) -> None:
    """Truncates the episodes that reach their cut, once `coming` more rounds are played."""
    truncated, is_due = worlds["truncated"], (cuts > 0) & (worlds["round"] + coming >= cuts)
    truncated |= is_due & ~worlds["terminated"]


class GameWorlds:
    """One world for each key."""

    def __init__(self, game: Game, keys: Sequence[int] | Array, threads: int = 1) -> None:
        self.engine = Engine(game, len(keys), threads)
        self.task, seats = self.engine.task, range(len(game.agents))
        self.scripts = {s: ScriptActor() for s in seats if game.agents[s].policy in SCRIPTS}
        self._before = seats[: game.learner]
        self._others = (*seats[game.learner + 1 :], *self._before)
        self._all, self._spare = np.arange(len(keys)), np.zeros(1, WORLD)
        in_turns = not game.file.simultaneous
        self._ledger = Ledger(self.engine) if in_turns and self.task.teammates else None
        self._cuts: Array | None = None
        """For each world, the round at which its first episode is cut short, or 0 after that."""
        self.engine.reset(keys)

    def stagger(self, shares: Sequence[float] | Array) -> None:
        """Before any round: truncates each world's first episode at its share of `max_rounds`.
        That episode's outcome is NaN."""
        shares = np.asarray(shares, float)
        if shares.shape != self._all.shape or not ((shares >= 0) & (shares <= 1)).all():
            raise ValueError("each world needs one share, from 0 to 1")
        self._cuts = (shares * self.engine.game.file.max_rounds).round().clip(1).astype(np.int32)

    def start(self) -> Iterator[GameTurn]:
        """In a new episode, the seats ahead of the learner move before it first decides."""
        return self._turns(() if self.engine.simultaneous else self._before, None, 0)

    def new_rollout(self, rounds: int, moves: bool = False, lookahead: bool = False) -> Rollout:
        return game_rollout(self.task, rounds, len(self.engine.worlds), moves, lookahead)

    def round(self, rollout: Rollout, row: int) -> Iterator[GameTurn]:
        return (self._at_once if self.engine.simultaneous else self._in_turns)(rollout, row)

    def _at_once(self, rollout: Rollout, row: int) -> Iterator[GameTurn]:
        engine = self.engine
        if row == 0:
            self._views = engine.observe_all()
            self._write_state(rollout, 0)
        shared = Round(engine, self._views)
        for seat in range(len(self.task.agents)):
            yield RoundTurn(shared, seat)
        if self._cuts is not None:
            cut_short(engine.worlds, self._cuts, coming=1)
        self._views = engine.play_round(
            shared.actions, self._views, rollout.steps, rollout.moves, row
        )
        self._score(rollout, row)
        self._write_state(rollout, row + 1)

    def _write_state(self, rollout: Rollout, row: int) -> None:
        if rollout.states is not None:
            rollout.states[row] = self.engine.state()

    def _in_turns(self, rollout: Rollout, row: int) -> Iterator[GameTurn]:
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
        leading = GameTurn(engine, self.task.learner, rollout, row, self._ledger)
        leading.worlds, leading.views = self._all, (steps.observation[row], steps.legal[row])
        yield leading
        yield from self._turns(self._others, rollout, row)
        if self._cuts is not None:
            cut_short(engine.worlds, self._cuts, coming=0)
        if self._ledger is not None:
            self._ledger.close(rollout, row)
        engine.finish(steps, row)
        if engine.game.has_team or self._cuts is not None:
            self._score(rollout, row)
        if self._before:
            yield from self.start()

    def _score(self, rollout: Rollout, row: int) -> None:
        """The outcomes that the kernels leave open."""
        ended, outcome = rollout.steps.ended[row], rollout.steps.outcome[row]
        if not ended.any():
            return
        if self.engine.game.has_team:
            outcome[ended] = add_team_outcomes(self.task, outcome[ended])
        if self._cuts is not None:
            outcome[ended & (self._cuts > 0)] = np.nan
            self._cuts[ended] = 0
            self._cuts = self._cuts if self._cuts.any() else None

    def get_state(self) -> dict[str, Any]:
        state = self.engine.get_state()
        if self._ledger is not None:
            state["open"] = self._ledger.get_state()
        if self._cuts is not None:
            state["cuts"] = self._cuts.copy()
        return state

    def restore(self, state: Mapping[str, Any]) -> Iterator[GameTurn]:
        self.engine.set_state(state)
        if self._ledger is not None:
            self._ledger.set_state(state["open"])
        if self.engine.simultaneous:
            self._views = self.engine.observe_all()
        self._cuts = None
        if "cuts" in state:
            self._cuts = np.array(state["cuts"], np.int32).reshape(len(self._all))
            refuse({"cut": self._cuts < 0})
        return iter(())

    def _turns(self, seats: Sequence[int], rollout: Rollout | None, row: int) -> Iterator[GameTurn]:
        for seat in seats:
            if batch.has_turn(self.engine.worlds, seat):
                yield GameTurn(self.engine, seat, rollout, row, self._ledger)
