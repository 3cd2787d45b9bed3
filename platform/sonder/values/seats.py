"""Judging agents in an environment, from fresh play or from a recording of a game."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from sonder.runs.folder import PathLike
from sonder.training.resolver import load_networks, with_networks
from sonder_envs.arrays import Rows
from sonder_envs.errors import InputError, RunError, unknown
from sonder_envs.games.recordings import read_in_pieces
from sonder_envs.opening import GameLike, open_seat
from sonder_envs.rollout import Rollout
from sonder_envs.vector_env import Actor
from sonder_policies.actors.frozen import make_actor
from sonder_policies.problem import FrozenNetwork, Problem
from sonder_policies.values.decisions import Actors, choices_in, watch
from sonder_policies.values.events import event_names
from sonder_policies.values.verdicts import FEWEST_DECISIONS, Values, too_little


@dataclass(frozen=True)
class Watched:
    """One agent's moves, and the company in which its seat is to be learned."""

    problem: Problem
    seat: int
    actors: Actors
    moves: Rows

    def judged(
        self, stretches: int, seed: int, rounds: int, on_progress: Callable[[int], None]
    ) -> tuple[Values, list[Values]]:
        if (count := len(self.moves["action"])) < FEWEST_DECISIONS:
            return too_little(event_names(self.problem.task), count), []
        from sonder_policies.threads import use_threads
        from sonder_policies.values.measurement import SeatJudge

        use_threads(1)
        judge = SeatJudge(self.problem, self.seat, self.actors, seed, rounds)
        for played in judge.learning():
            on_progress(played)
        parts = np.array_split(np.arange(len(self.moves["action"])), stretches)
        each = [{name: rows[part] for name, rows in self.moves.items()} for part in parts]
        return judge.values(self.moves), list(map(judge.values, each if stretches > 1 else ()))


def watch_agents(
    game: GameLike,
    agent: str | None,
    policies: Mapping[str, str],
    options: Mapping[str, Any],
    decisions: int,
    recording: PathLike | None,
    seed: int,
) -> dict[str, Watched]:
    """`agent`, or else each that has a policy. Every mistake shows here, before any training."""
    first = agent or next(iter(policies), None)
    problems = {first: with_networks(*open_seat(game, first, options))}
    task, own = problems[first].task, problems[first].policies
    for name in (agent, *policies):
        if name is not None and name not in task.agents:
            raise unknown("agent", name, task.agents)
    others = [task.agents[seat] for seat in task.others]
    playing = [*policies, *(name for name in others if own.get(name) != "random")]
    watched = {}
    for name in [agent] if agent else dict.fromkeys(playing):
        problem = problems.get(name) or with_networks(*open_seat(game, name, options))
        seat, networks = task.agents.index(name), load_networks(problem, policies, Path())
        event_names(problem.task)
        actors = partial(_actors, problem, policies, networks)
        try:
            rollouts: Iterable[Rollout] = watch(problem, actors, seed)
            if recording is not None:
                rollouts = (piece.rollout for piece in read_in_pieces(recording, problem.game))
            moves = choices_in(rollouts, seat, None if recording else decisions)
        except RunError as error:
            raise InputError(str(error)) from error.__cause__
        watched[name] = Watched(problem, seat, actors, moves)
    return watched


def _actors(
    problem: Problem, policies: Mapping[str, str], networks: dict[str, FrozenNetwork], worlds: int
) -> dict[int, Actor]:
    task = problem.task
    return {
        task.agents.index(name): make_actor(policy, networks.get(name), task, worlds)
        for name, policy in policies.items()
    }
