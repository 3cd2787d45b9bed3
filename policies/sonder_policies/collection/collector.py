"""Playing: the collector asks an actor for each seat's turn, and returns what happened."""

from collections.abc import Iterable, Mapping
from typing import Any

from sonder_envs.arrays import Array
from sonder_envs.errors import InputError, RunError
from sonder_envs.rollout import Rollout
from sonder_envs.vector_env import Actor, Turn
from sonder_policies.actors.frozen import frozen_actors
from sonder_policies.problem import Problem


class Collector:
    """A world for each key. `actors` has those of some seats; the rest play their own policies."""

    def __init__(
        self, problem: Problem, keys: Array, actors: Mapping[int, Actor], threads: int = 1
    ) -> None:
        self.env = problem.vector_env(keys, threads)
        own = frozen_actors(problem, len(keys), without=actors)
        self.actors = {**self.env.scripts, **own, **actors}
        self._watchers: list[Any] = [a for a in self.actors.values() if getattr(a, "watches", 0)]
        self._take(self.env.start())

    def play(self, rounds: int, moves: bool = False, lookahead: bool = False) -> Rollout:
        """An actor that `watches` is shown each round as it ends."""
        rollout = self.env.new_rollout(rounds, moves or bool(self._watchers), lookahead)
        for row in range(rounds):
            self._take(self.env.round(rollout, row))
            for actor in self._watchers:
                actor.watch(rollout.round(row))
        return rollout

    def get_state(self) -> dict[str, Any]:
        memory = {key: actor.memory.copy() for key, actor in self._remembering().items()}
        return {"env": self.env.get_state(), "memory": memory}

    def set_state(self, state: Mapping[str, Any]) -> None:
        self._take(self.env.restore(state["env"]))
        for key, actor in self._remembering().items():
            actor.memory[:] = state["memory"][key]

    def _remembering(self) -> dict[int | str, Actor]:
        learner, actors = self.env.task.learner, self.actors.items()
        return {"learner" if s == learner else s: each for s, each in actors if each.memory.size}

    def _take(self, turns: Iterable[Turn]) -> None:
        try:
            for turn in turns:
                turn.take(self.actors[turn.seat].act(turn))
        except InputError as error:
            raise RunError(str(error)) from error.__cause__
