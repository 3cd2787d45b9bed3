"""A game in which one seat waits for a person, and the others play by themselves."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from sonder.training.resolver import load_run, resolve_problem
from sonder_envs.games.game import Game
from sonder_envs.games.match import Match
from sonder_envs.games.recording_files import Episode
from sonder_envs.games.symbols import STAY
from sonder_envs.games.turns import GameTurn, Round, RoundTurn
from sonder_envs.games.worlds import ScriptActor
from sonder_envs.vector_env import Actor

if TYPE_CHECKING:
    from sonder_policies.problem import FrozenNetwork


class Table:
    """The run at `beside` takes the learning seats or, if the person has the only one, the first
    other. A learning seat that neither of them takes has the game's `stand_in`.
    """

    def __init__(self, game: Game, seat: int, beside: Path | None) -> None:
        self.game, self.seat = game, seat
        stand_ins = dict.fromkeys(game.learners, ScriptActor(game.stand_in))
        self._actors, self.match = {**stand_ins, **_actors(game, seat, beside)}, Match(game)
        self.episodes: list[Episode] = []
        self.returns: list[float] = []
        self.events: tuple[str, ...] = ()
        """The person's, since their last move began."""

    def start(self, seed: int) -> None:
        self.match.reset(seed)
        self._actions: list[int] = []
        self._in_round = [Counter[str]() for _ in self.game.names]
        self._seed, self._has_moved = seed, False
        self.score, self.events = 0.0, ()
        self._let_others_move()

    def move(self, action: int) -> bool:
        """Plays up to the person's next turn. A blocked move is ignored, and gives False."""
        if not self.match.is_running or not self.match.observe(self.seat)["action_mask"][action]:
            return False
        # An episode counts from the person's first move in it.
        if not self._has_moved:
            self.episodes.append(Episode(self._seed, self._actions))
            self.returns.append(0.0)
        self._has_moved, self.events = True, ()
        self._play(action)
        self._let_others_move()
        self.returns[-1] = self.score
        return True

    def _let_others_move(self) -> None:
        while self.match.is_running and self.match.turn != self.seat:
            engine, seat = self.match.engine, self.match.turn
            turn = GameTurn(engine, seat)
            if engine.simultaneous:
                turn = RoundTurn(Round(engine, engine.observe_all()), seat)
            action = int(turn.played(self._actors.get(turn.seat, ScriptActor()).act(turn))[0])
            if not self.match.observe(turn.seat)["action_mask"][action]:
                # Staying has the same effect, and a recording holds no blocked moves.
                action = STAY
            self._play(action)

    def _play(self, action: int) -> None:
        report = self.match.move(action)
        self._actions.append(action)
        self.score += report.rewards[self.game.names[self.seat]]
        self.events += report.events[self.game.names[self.seat]]
        for events, name in zip(self._in_round, self.game.names, strict=True):
            events.update(report.events[name])
        if self.match.turn == 0:
            self._show_round()

    def _show_round(self) -> None:
        """A `reciprocal` agent reads its partner from the events of each round."""
        amounts = np.array([[self.match.engine.task.amounts(each)] for each in self._in_round])
        actors: dict[int, Any] = self._actors
        for seat, actor in actors.items():
            if seat != self.seat and getattr(actor, "watches", False):
                actor.read(amounts[seat], amounts[1 - seat])
        for events in self._in_round:
            events.clear()


def _actors(game: Game, seat: int, beside: Path | None) -> dict[int, Actor]:
    problem = resolve_problem(game, {}, {})
    task, policies = problem.task, problem.policies
    networks: dict[str, FrozenNetwork] = dict(problem.frozen)
    if beside is not None:
        for its_seat in [each for each in game.learners if each != seat] or task.others[:1]:
            name = game.names[its_seat]
            policies[name], networks[name] = str(beside), load_run(beside, problem, its_seat)
    if not policies:
        return {}
    from sonder_policies.actors.frozen import given_actors

    return given_actors(task, policies, networks, 1)
