"""`sonder.infer`."""

import os
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from pydantic import Field

from sonder.runs.folder import CSV, PathLike, new_run
from sonder.terminal import progress_bar
from sonder.values.findings import InferredValues
from sonder.values.seats import watch_agents
from sonder_cluster.files import write_atomically
from sonder_envs.errors import InputError
from sonder_envs.inputs import Settings, validate
from sonder_envs.logs import is_log
from sonder_envs.opening import GameLike, name_of
from sonder_policies.values.logs import judge_log


class Counts(Settings):
    decisions: int = Field(ge=20, le=10**6, strict=True)
    stretches: int = Field(ge=1, le=1000, strict=True)
    rounds: int = Field(ge=4096, le=10**9, strict=True)
    seed: int = Field(ge=0, lt=2**63, strict=True)


def infer(
    game: GameLike | None = None,
    *,
    agent: str | None = None,
    others: Mapping[str, Any] | None = None,
    trajectories: PathLike | None = None,
    decisions: int = 1000,
    stretches: int = 1,
    rounds: int = 400_000,
    seed: int = 0,
    env_arguments: Mapping[str, Any] | None = None,
    max_rounds: int | None = None,
    out: PathLike | None = None,
    progress: bool = True,
) -> InferredValues:
    """What `agent` values, or else each agent that has a policy, from `decisions` of its moves.

    `others` gives seats their policies, and a seat with none moves at random. Sonder plays each
    judged seat itself for `rounds` rounds. With `trajectories`, the moves come from a recording of
    `game` or, with no game, from a log. Each of `stretches` parts of them is also judged apart.
    """
    given = {"decisions": decisions, "stretches": stretches, "rounds": rounds, "seed": seed}
    counts = validate(Counts, given, "")
    policies = {name: name_of(policy) for name, policy in (others or {}).items()}
    named = {"env_arguments": env_arguments, "max_rounds": max_rounds}
    options = {key: value for key, value in named.items() if value is not None}
    if game is None:
        result, watched = _from_log(trajectories, agent, counts, bool(policies or options)), {}
    elif trajectories is not None and is_log(os.fspath(trajectories)):
        raise InputError(f"{trajectories} is a log of states, and needs no game; leave that out")
    else:
        arguments = agent, policies, options, counts.decisions, trajectories, counts.seed
        result, watched = InferredValues({}), watch_agents(game, *arguments)
        if not watched:
            raise InputError("no agent has a policy; give one with --other NAME=POLICY")
    with ExitStack() as stack:
        folder = None if out is None else stack.enter_context(new_run(out, "values"))
        for name, each in watched.items():
            with progress_bar(f"Taking the seat of {name}", counts.rounds, progress) as show:
                judged = each.judged(counts.stretches, counts.seed, counts.rounds, show)
            result.agents[name], result.stretches[name] = judged
        if folder is None:
            return result
        place = next((each.problem.name for each in watched.values()), None)
        file = trajectories and os.fspath(trajectories)
        inputs = {"game": place, "others": policies, "trajectories": file, **options}
        folder.write_config("infer", inputs | counts.model_dump())
        write_atomically(folder.path / CSV, result.table().csv())
        folder.write_summary(result.summary())
        return replace(result, path=folder.path)


def _from_log(
    path: PathLike | None, agent: str | None, counts: Counts, has_options: bool
) -> InferredValues:
    if path is None:
        raise InputError("name a game or an environment, or a log with --trajectories")
    if has_options:
        raise InputError("a log needs no policies or environment; they are for playing afresh")
    if not is_log(path := os.fspath(path)):
        raise InputError(f"{path} is a recording of a game; name that game too")
    parts = judge_log(path, agent, counts.stretches, counts.seed) if counts.stretches > 1 else {}
    whole = judge_log(path, agent, 1, counts.seed)
    return InferredValues({name: values for name, (values,) in whole.items()}, parts)
