"""`sonder.infer`."""

import os
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from pydantic import Field

from sonder.runs.folder import CSV, REPORT, PathLike, new_run
from sonder.terminal import progress_bar
from sonder.values.findings import InferredValues
from sonder.values.seats import is_recording, watch_agents
from sonder_envs.adapters.copies import spreading
from sonder_envs.errors import InputError
from sonder_envs.inputs import Settings, validate
from sonder_envs.logs import Moves
from sonder_envs.logs.roles import Legend, Names, Roles, legend_of
from sonder_envs.opening import GameLike
from sonder_envs.plugins import names_of
from sonder_envs.table_files import Source, is_file, title_of
from sonder_envs.writing import write_atomically
from sonder_policies.settings import SEAT_ROUNDS
from sonder_policies.values.logs import judge_stretches, moves_to_judge

FRESH_DECISIONS = 1000


class Counts(Settings):
    decisions: int | None = Field(ge=20, le=10**6, strict=True)
    stretches: int = Field(ge=1, le=1000, strict=True)
    rounds: int = Field(ge=4096, le=10**9, strict=True)
    seed: int = Field(ge=0, lt=2**63, strict=True)


def infer(
    game: GameLike | None = None,
    *,
    agent: str | None = None,
    others: Mapping[str, Any] | None = None,
    trajectories: "Source | None" = None,
    events: Names = None,
    columns: Roles = None,
    decisions: int | None = None,
    stretches: int = 1,
    rounds: int = SEAT_ROUNDS,
    seed: int = 0,
    env_arguments: Mapping[str, Any] | None = None,
    max_rounds: int | None = None,
    out: PathLike | None = None,
    progress: bool = True,
) -> InferredValues:
    """What `agent` values, or else each agent that has a policy, from `decisions` of its moves.

    `others` gives seats their policies, and a seat with none moves at random. Sonder plays each
    judged seat itself for `rounds` rounds. With `trajectories`, the moves come from a recording of
    `game` or, with no game, from a log. By default, 1,000 decisions of fresh play are judged, and
    all of a file's. Each of `stretches` parts of them is also judged apart.

    A log may be a DataFrame, or a dict of arrays. `events` names its columns that are events, and
    `columns` gives others their roles, as in `{"agent": "rat", "ignore": ["rt", "notes"]}`.
    """
    if decisions is None and trajectories is None:
        decisions = FRESH_DECISIONS
    given = {"decisions": decisions, "stretches": stretches, "rounds": rounds, "seed": seed}
    counts = validate(Counts, given, "")
    agent, policies = None if agent is None else str(agent), names_of(others or {})
    named = {"env_arguments": env_arguments, "max_rounds": max_rounds}
    options = {key: value for key, value in named.items() if value is not None}
    legend = legend_of(events, columns)
    if trajectories is None and not legend.is_empty:
        raise InputError("--events and --column describe a log; give one with --trajectories")
    result, logged, watched = InferredValues({}), dict[str, Moves](), {}
    if game is None:
        logged = _from_log(trajectories, legend, agent, counts, bool(policies or options))
    else:
        arguments = agent, policies, options, counts.decisions, trajectories, legend
        if not (watched := watch_agents(game, *arguments, counts.stretches, counts.seed)):
            raise InputError("no agent has a policy; give one with --other NAME=POLICY")
    with ExitStack() as stack:
        folder = None if out is None else stack.enter_context(new_run(out, "values"))
        for name, moves in logged.items():
            (result.agents[name],) = judge_stretches(moves, 1, counts.seed)
            if counts.stretches > 1:
                result.stretches[name] = judge_stretches(moves, counts.stretches, counts.seed)
        stack.enter_context(spreading(counts.rounds))
        for name, each in watched.items():
            with progress_bar(f"Taking the seat of {name}", counts.rounds, progress) as show:
                judged = each.judged(counts.stretches, counts.seed, counts.rounds, show)
            result.agents[name], result.stretches[name] = judged
        if folder is None:
            return result
        place = next((each.problem.name for each in watched.values()), None)
        inputs: dict[str, Any] = {
            "game": place,
            "others": policies,
            "trajectories": _stored(trajectories),
        }
        inputs |= legend.arguments() | options
        folder.write_config("infer", inputs | counts.model_dump())
        write_atomically(folder.path / CSV, result.table().csv())
        from sonder.reports.values import render_report

        write_atomically(folder.path / REPORT, render_report(inputs, result.summary()).html)
        folder.write_summary(result.summary())
        return replace(result, path=folder.path)


def _stored(source: Any) -> str | None:
    if source is None:
        return None
    return os.fspath(source) if is_file(source) else title_of(source)


def _from_log(
    path: "Source | None", legend: Legend, agent: str | None, counts: Counts, has_options: bool
) -> dict[str, Moves]:
    if path is None:
        raise InputError("name a game or an environment, or a log with --trajectories")
    if has_options:
        raise InputError("a log needs no policies or environment; they are for playing afresh")
    if is_recording(path, legend):
        raise InputError(
            f"{title_of(path)} has seeds and no states, as a recording of a game does; name that "
            "game too, or a log's states with --column state=NAME"
        )
    most, said = counts.decisions, (legend.events, legend.columns)
    return moves_to_judge(path, agent, counts.stretches, most, *said)
