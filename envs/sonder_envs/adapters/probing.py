"""Checking that a PettingZoo environment fits, and measuring it under random play."""

import inspect
import json
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from typing import Any

import numpy as np
from pettingzoo import AECEnv, ParallelEnv
from pydantic import field_validator

from sonder_envs.adapters.actions import ActionSpace
from sonder_envs.adapters.arrivals import Arrival
from sonder_envs.adapters.config import PettingZooConfig, build_env, faults_of
from sonder_envs.adapters.conversions import Converted
from sonder_envs.adapters.encoding import Field, padded, with_constant
from sonder_envs.adapters.generators import watching_globals
from sonder_envs.adapters.grid_detection import is_grid_shaped
from sonder_envs.adapters.matches import open_match
from sonder_envs.adapters.random_play import RandomPlay, measure, require_independent
from sonder_envs.adapters.seats import Seating, seating
from sonder_envs.arrays import Array
from sonder_envs.errors import InputError, unknown
from sonder_envs.events import MOST_EVENTS, PER_TRANSITION, STEP, SUMMARIES
from sonder_envs.games.symbols import ACTIONS, STEPS
from sonder_envs.inputs import Settings, validate
from sonder_envs.spec import EnvSpec, Grid, Vector, scales_of


class Request(Settings):
    """What a user says about a PettingZoo environment."""

    learner: str | list[str] | None = None
    others: dict[str, str] = {}  # noqa: RUF012 (pydantic copies defaults)
    env_arguments: dict[str, Any] = {}  # noqa: RUF012
    max_rounds: int = 1000
    fixed_symbols: list[int] | None = None
    moves: list[str] | None = None

    @field_validator("learner", mode="before")
    @classmethod
    def _as_text(cls, ids: Any) -> Any:
        if isinstance(ids, list | tuple | set):
            return list(map(str, ids))
        return None if ids is None else str(ids)


def probe(
    function: str, request: Request, build: Callable[[], Any] | None = None
) -> PettingZooConfig:
    """With `build`, someone else makes and steps the environment, and `function` only names it."""
    _require_plain(request.env_arguments)
    build = build or partial(build_env, function, request.env_arguments)
    env = build()
    _require_pettingzoo(function, env)
    with faults_of(function, InputError), ExitStack() as opened:
        opened.enter_context(closing(env))
        seats = seating(env, request.learner, request.others)
        names, (learner, *teammates) = seats.names, seats.learners
        actions = max(seats.controls[seat].size for seat in seats.learners)
        play = RandomPlay(seats, request.max_rounds)
        with watching_globals() as generators:
            measures, arrivals, seen = measure(play, open_match(env))
        fields = {seat: each.standardized() for seat, each in measures.items()}
        events = _events(env, seen)
        if _inner(twin := build()) is _inner(env):
            raise InputError("it must build a new environment on each call")
        opened.enter_context(closing(twin))
        with watching_globals():
            one, another = (open_match(each, generators) for each in (env, twin))
            require_independent(play, one, another, fields[learner])
        observation, fields = _as_networks_take(env, fields, request, actions)
    own = {seat: [each for each in arrivals if each.seat == seat] for seat in seats.learners}
    paid = {seat: np.array([each.reward for each in own[seat]] or [0.0]) for seat in own}
    unlike = [seat for seat, reader in enumerate(seats.like) if reader is None]
    task = EnvSpec(
        agents=names,
        learner=learner,
        teammates=teammates,
        unmodelled=unlike,
        actions=actions,
        observation=observation,
        pictures=measures[learner].pictures(fields[learner]),
        events=events,
        outcomes=["rounds", *(f"return/{name}" for name in names)],
        weights=[None] * len(names),
        own_rewards=_own_rewards(events, own[learner], paid[learner]),
        **scales_of([float(np.abs(each).max()) or 1.0 for each in paid.values()]),
    )
    readers = {names[seat]: seats.like[seat] for seat in teammates}
    values = {
        "function": function,
        "arguments": request.env_arguments,
        "others": seats.policies,
        "max_rounds": request.max_rounds,
        "fields": fields[learner],
        "task": task,
        "generators": generators,
        "unlike": unlike,
        "own_fields": {n: fields[s] for n, s in readers.items() if s is not None and s != learner},
        "action_spaces": _action_spaces(seats, actions),
    }
    return validate(PettingZooConfig, values, "")


def _inner(env: Any) -> Any:
    return env.env if isinstance(env, Converted) else env


def _as_networks_take(
    env: Any, fields: dict[int, list[Field]], request: Request, actions: int
) -> tuple[Grid | Vector, dict[int, list[Field]]]:
    if request.fixed_symbols is None and request.moves is None:
        fields = {seat: with_constant(each) for seat, each in fields.items()}
        size = max(sum(field.size for field in each) for each in fields.values())
        return Vector(size=size), {seat: padded(each, size) for seat, each in fields.items()}
    if len(fields) > 1:
        raise InputError("the learners of a symbolic grid must have the same spaces")
    ((seat, own),) = fields.items()
    grid = _declared_grid(env, own, request, actions)
    return grid, {seat: [own[0].model_copy(update={"kind": "grid"})]}


def _action_spaces(seats: Seating, actions: int) -> dict[str, ActionSpace]:
    stored = {seats.names[seat]: seats.controls[seat].stored() for seat in seats.learners}
    return {name: each for name, each in stored.items() if each != ActionSpace(sizes=[actions])}


def _events(env: Any, seen: set[str]) -> list[str]:
    """An environment that lists its events says that its rewards are made of them."""
    listed = (getattr(env, "metadata", None) or {}).get("events")
    if listed is None:
        # So many names are messages, and not kinds of event.
        return [*(sorted(seen) if len(seen) <= MOST_EVENTS else ()), *SUMMARIES]
    is_list = isinstance(listed, list | tuple) and all(isinstance(name, str) for name in listed)
    names = [name for name in dict.fromkeys(listed) if name not in SUMMARIES] if is_list else []
    if not 0 < len(names) <= MOST_EVENTS:
        raise InputError(f'metadata["events"] must be a list of 1 to {MOST_EVENTS} names')
    return [*names, STEP]


def _own_rewards(events: list[str], arrivals: list[Arrival], paid: Array) -> dict[str, float]:
    """The learner's mean reward, or else its reward for each event that random play met."""
    if PER_TRANSITION in events or not arrivals:
        return {PER_TRANSITION: float(paid.mean()), STEP: float(np.median(paid))}
    amounts = np.array([[each.events.get(name, 0) for name in events] for each in arrivals], float)
    amounts[:, -1] = ~amounts.any(1)
    weights = (np.linalg.lstsq(amounts, paid)[0].round(9) + 0.0).tolist()  # 0, and never -0
    return {
        name: w for name, w, met in zip(events, weights, [*amounts.T], strict=True) if met.any()
    }


def _require_pettingzoo(function: str, env: Any) -> None:
    """It need not inherit from PettingZoo's classes."""
    spaces = (getattr(env, name, None) for name in ("observation_space", "action_space"))
    alike = all(map(callable, spaces)) and hasattr(env, "possible_agents")
    if not alike and not isinstance(env, AECEnv | ParallelEnv):
        kind = type(env).__name__
        raise InputError(
            f"{function}: it returned a {kind}, not a PettingZoo environment, an RLlib "
            "MultiAgentEnv or a Gymnasium environment with a Tuple of spaces for its agents"
        )
    try:
        inspect.signature(env.reset).bind(seed=0)
    except TypeError:
        raise InputError(
            f"{function}: its reset() must take a seed, as in reset(seed=None, options=None)"
        ) from None


def _require_plain(arguments: dict[str, Any]) -> None:
    """Training builds the environment from the run's config, which is JSON."""
    for key, value in arguments.items():
        try:
            survives = repr(json.loads(json.dumps(value, allow_nan=False))) == repr(value)
        except (TypeError, ValueError):
            survives = False
        if not survives:
            raise InputError(
                f"env_arguments.{key}: {value!r:.60} would not be stored as it is; use plain "
                "numbers, text, lists and dicts, or set it in a lambda or a partial"
            )


def _declared_grid(env: Any, fields: list[Field], request: Request, actions: int) -> Grid:
    field, fixed, moves = fields[0], request.fixed_symbols, request.moves
    if not fixed or moves is None:
        raise InputError("a symbolic grid is declared with both --fixed-symbols and --moves")
    if not is_grid_shaped(fields):
        raise InputError(
            "a symbolic grid's observation is one 2D array of integers from 0 to at most 31, with "
            "odd sides and the viewer at its centre"
        )
    if len(moves) != actions:
        raise InputError(f"--moves lists {len(moves)} moves for {actions} actions")
    for move in moves:
        if move not in ACTIONS:
            raise unknown("move", move, ACTIONS)
    if not all(0 <= symbol < field.symbols for symbol in fixed):
        raise InputError(f"--fixed-symbols must be from 0 to {field.symbols - 1}, not {fixed}")
    named = (getattr(env, "metadata", None) or {}).get("symbols")
    kinds = [f"symbol {symbol}" for symbol in range(field.symbols)]
    if isinstance(named, list | tuple) and len(set(map(str, named))) == len(kinds) == len(named):
        kinds = list(map(str, named))
    return Grid(
        rows=field.shape[0],
        columns=field.shape[1],
        kinds=kinds,
        fixed_kinds=fixed,
        steps=[STEPS[ACTIONS.index(move)] for move in moves],
    )
