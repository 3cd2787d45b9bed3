"""A game behind the batch interface of training: the learner acts, and the others follow."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sonder_envs.games import batch
from sonder_envs.games.chance import derive, uniform
from sonder_envs.games.engine import Engine
from sonder_envs.games.game import Game
from sonder_envs.games.rules import FIRST_MOVE
from sonder_envs.games.state import WORLD, kernel
from sonder_envs.task import Array, Player, Rollout, Transitions, Turn, blank_rollout


@kernel
def _draw_for_turns(compiled: Array, worlds: Array, draws: Array) -> None:
    """For each world, the draw that decides its script's noise, and one for a frozen policy."""
    for index in range(len(worlds)):
        world = worlds[index]
        key = derive(world.key, FIRST_MOVE + world.round * compiled[0].seats + world.turn)
        draws[0, index], draws[1, index] = uniform(key, 0), uniform(key, 2)


class GameWorlds:
    """One world for each key. A seat plays its script unless it is among `players`."""

    def __init__(
        self,
        game: Game,
        keys: Sequence[int] | Array,
        players: Mapping[int, Player] | None = None,
        threads: int = 1,
    ) -> None:
        self.engine, self.players = Engine(game, len(keys), threads), players or {}
        self.task = self.engine.task
        seats = range(len(game.agents))
        self._before, self._after = seats[: game.learner], seats[game.learner + 1 :]
        self._spare = np.zeros(1, WORLD)
        self.engine.reset(keys)
        self._open_episodes()

    def new_rollout(self, rounds: int, moves: bool = False, prospects: bool = False) -> Rollout:
        return blank_rollout(self.task, rounds, len(self.engine.worlds), moves, prospects)

    def observe(self, rollout: Rollout, row: int) -> None:
        engine, steps = self.engine, rollout.steps
        arrays = engine.rules, engine.worlds, engine.cells
        if row == 0:
            batch.observe_worlds(*arrays, self.task.learner, steps.observation[0], steps.legal[0])
        else:
            steps.observation[row] = steps.next_observation[row - 1]
            steps.legal[row] = steps.next_legal[row - 1]
            batch.observe_restarted(*arrays, steps, row)

    def step(self, rollout: Rollout, row: int) -> None:
        engine, (steps, moves, prospects) = self.engine, rollout
        assert not isinstance(moves, Transitions)
        if prospects is not None:
            batch.look_ahead(engine.rules, engine.worlds, engine.cells, self._spare, prospects, row)
        reward = steps.reward[row]
        engine.move(self.task.learner, steps.action[row], reward, moves, row)
        for seat in (*self._after, *self._before):
            engine.move(seat, self.actions_of(seat), reward, moves, row)
        engine.finish(steps, row)
        self._open_episodes()

    def get_state(self) -> dict[str, Any]:
        memory = {seat: player.memory.copy() for seat, player in self.players.items()}
        return self.engine.get_state() | {"memory": memory}

    def set_state(self, state: Mapping[str, Any]) -> None:
        self.engine.set_state(state)
        for seat, player in self.players.items():
            player.memory[:] = state["memory"][seat]

    def _open_episodes(self) -> None:
        """In a new episode, the seats ahead of the learner move before it first decides."""
        for seat in self._before:
            self.engine.move(seat, self.actions_of(seat))

    def actions_of(self, seat: int) -> Array:
        """What another agent does now, in the worlds where it has the turn."""
        # A seat without a script gets random legal moves here, which serve as its noise.
        engine, actions = self.engine, self.engine.scripted_actions(seat)
        if seat not in self.players:
            return actions
        worlds = engine.worlds
        asked = np.flatnonzero(
            (worlds["turn"] == seat) & ~worlds["terminated"] & ~worlds["truncated"]
        )
        if len(asked):
            draws = np.empty((2, len(worlds)))
            _draw_for_turns(engine.rules, worlds, draws)
            observation, legal = (array[asked] for array in engine.observe(seat))
            pairs = zip(observation, legal.view(np.int8), strict=True)
            raw = [{"observation": entries, "action_mask": mask} for entries, mask in pairs]
            turn = Turn(
                asked, observation, legal, raw, worlds["round"][asked] == 0, draws[1, asked]
            )
            slips = draws[0, asked] < engine.game.agents[seat].noise
            actions[asked] = np.where(slips, actions[asked], self.players[seat].act(turn))
        return actions
