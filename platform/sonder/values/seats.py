"""Judging agents in an environment, from fresh play or from a recording."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from sonder.training.resolver import load_networks, with_files_named, with_networks
from sonder_envs.adapters.actions import described
from sonder_envs.adapters.seats import THE_REST
from sonder_envs.arrays import Rows
from sonder_envs.errors import InputError, RunError, unknown
from sonder_envs.games.game import Game
from sonder_envs.games.recordings import read_in_pieces
from sonder_envs.logs import is_log
from sonder_envs.logs.roles import Legend
from sonder_envs.logs.rollouts import RecordedPlay
from sonder_envs.opening import GameLike, first_agent, is_code, open_seat
from sonder_envs.plugins import name_of
from sonder_envs.rollout import Rollout
from sonder_envs.table_files import Source, title_of
from sonder_policies.actors.frozen import given_actors
from sonder_policies.problem import Problem
from sonder_policies.values.decisions import Actors, choices_in, watch
from sonder_policies.values.events import event_names
from sonder_policies.values.logs import require_enough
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
    decisions: int | None,
    source: "Source | None",
    legend: Legend,
    stretches: int,
    seed: int,
) -> dict[str, Watched]:
    """`agent`, or else each that a log names or that has a policy. Every mistake shows here,
    before any training."""
    path, log = None if source is None else title_of(source), None
    if source is not None and is_recording(source, legend):
        if not legend.is_empty:
            raise InputError(f"{path} is a recording of a game, and takes no --events or --column")
    elif source is not None:
        log = RecordedPlay(source, legend.events, legend.columns)
    asked = [agent] if agent else log.agents if log else []
    if log and not asked:
        raise InputError(
            f"{path} names no agent; say whose moves it holds, with --agent NAME, or which column "
            "says so, with --column agent=NAME"
        )
    if path is not None and not log and not isinstance(game, Game) and is_code(name_of(game)):
        raise InputError(f"{path} is a recording of a game, and {name_of(game)} is not a game")
    policies = dict(policies)
    default = policies.pop(THE_REST, None)
    if not (first := next(iter([*asked, *policies]), None)) and default:
        first = first_agent(game, options)
    problems = {first: with_networks(*open_seat(game, first, options))}
    task, own = problems[first].task, problems[first].policies
    if task.view_turns:
        raise InputError(
            f"the agents of {problems[first].name} have a facing, and infer cannot judge moves "
            "from a view that turns"
        )
    for name in (*asked, *policies):
        if name not in task.agents:
            error = unknown("agent", name, task.agents)
            raise error if name == agent or name in policies else InputError(f"{path}: {error}")
    policies = {name: default for name in task.agents if default} | policies
    policies = with_files_named(problems[first], policies)
    others = [task.agents[seat] for seat in task.frozen]
    playing = [*policies, *(name for name in others if own.get(name) != "random")]
    watched = {}
    for name in asked or dict.fromkeys(playing):
        problem = problems.get(name) or with_networks(*open_seat(game, name, options))
        seat, networks = task.agents.index(name), load_networks(problem, policies, Path())
        _require_events(problem, seat)
        actors = partial(given_actors, problem.task, policies, networks)
        try:
            rollouts = watch(problem, actors, seed)
            if source is not None:
                # The policies keep Sonder company later, and must show their faults now.
                if policies or problem.code:
                    next(rollouts)
                rollouts = log.rollouts(problem, name) if log else _replayed(source, problem)
            moves = choices_in(rollouts, seat, decisions)
        except RunError as error:
            raise InputError(str(error)) from error.__cause__
        watched[name] = Watched(problem, seat, actors, moves)
    if path is not None and watched:
        counts = {name: len(each.moves["action"]) for name, each in watched.items()}
        require_enough(path, counts, stretches, "choices")
    return watched


def is_recording(source: Source, legend: Legend) -> bool:
    return not legend.columns.keys() & {"state", "observation"} and not is_log(source)


def _require_events(problem: Problem, seat: int) -> None:
    try:
        event_names(problem.task)
    except InputError as error:
        assert problem.recipe is not None
        name, space = problem.task.agents[seat], problem.recipe.spaces_at(seat)[0]
        raise InputError(f"{name!r} observes {described(space)}: {error}") from None


def _replayed(source: Source, problem: Problem) -> Iterator[Rollout]:
    return (piece.rollout for piece in read_in_pieces(source, problem.game))
