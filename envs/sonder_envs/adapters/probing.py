"""Checking that a PettingZoo environment fits, and measuring it under random play."""

import inspect
import json
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from functools import partial
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete
from pettingzoo import AECEnv, ParallelEnv

from sonder_envs.adapters.config import PettingZooConfig, build_env, faults_of
from sonder_envs.adapters.encoding import MOST_FEATURES, Field, fields_of, with_constant
from sonder_envs.adapters.generators import watching_globals
from sonder_envs.adapters.grid_detection import is_grid_shaped
from sonder_envs.adapters.matches import Arrival, open_match
from sonder_envs.adapters.random_play import RandomPlay, measure, require_independent
from sonder_envs.arrays import Array
from sonder_envs.errors import InputError, unknown
from sonder_envs.events import MOST_EVENTS, PER_TRANSITION, STEP, SUMMARIES
from sonder_envs.games.seating import THE_REST
from sonder_envs.games.symbols import ACTIONS, MAX_AGENTS, STEPS
from sonder_envs.inputs import Settings, validate
from sonder_envs.spec import EnvSpec, Grid, Vector

MOST_ACTIONS = 127


class Request(Settings):
    """What a user says about a PettingZoo environment."""

    learner: str | list[str] | None = None
    others: dict[str, str] = {}  # noqa: RUF012 (pydantic copies defaults)
    env_arguments: dict[str, Any] = {}  # noqa: RUF012
    max_rounds: int = 1000
    fixed_symbols: list[int] | None = None
    moves: list[str] | None = None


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
        names, learners, others = _seats(env, request)
        learner = learners[0]
        actions, fields = _spaces(env, names, learner)
        play = RandomPlay(names, learners, actions, request.max_rounds)
        with watching_globals() as generators:
            fields, arrivals, seen = measure(play, open_match(env, names), fields)
        events = _events(env, seen)
        if (twin := build()) is env:
            raise InputError("it must build a new environment on each call")
        opened.enter_context(closing(twin))
        with watching_globals():
            one, another = (open_match(each, names, generators) for each in (env, twin))
            require_independent(play, one, another, fields)
        if request.fixed_symbols is not None or request.moves is not None:
            observation: Grid | Vector = _declared_grid(env, fields, request, actions)
            fields = [fields[0].model_copy(update={"kind": "grid"})]
        else:
            fields = with_constant(fields)
            observation = Vector(size=sum(field.size for field in fields))
    paid = np.array([each.reward for each in arrivals] or [0.0])
    task = EnvSpec(
        agents=names,
        learner=learner,
        teammates=learners[1:],
        actions=actions,
        observation=observation,
        events=events,
        outcomes=["rounds", *(f"return/{name}" for name in names)],
        weights=[None] * len(names),
        own_rewards=_own_rewards(events, arrivals, paid),
        reward_scale=float(np.abs(paid).max()) or 1.0,
    )
    values = {"function": function, "arguments": request.env_arguments, "others": others}
    found = {"fields": fields, "task": task, "generators": generators}
    return validate(PettingZooConfig, values | found | {"max_rounds": request.max_rounds}, "")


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
    """It need not inherit from PettingZoo's classes, but RLlib's look much like them."""
    spaces = (getattr(env, name, None) for name in ("observation_space", "action_space"))
    alike = all(map(callable, spaces)) and hasattr(env, "possible_agents")
    if not alike and not isinstance(env, AECEnv | ParallelEnv):
        kind = type(env).__name__
        raise InputError(f"{function}: it returned a {kind}, not a PettingZoo environment")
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
                "numbers, text, lists and dicts, or set it inside your function"
            )


def _seats(env: Any, request: Request) -> tuple[list[str], list[int], dict[str, str]]:
    """The agents' names, the seats that learn, and the policies of the rest."""
    names = list(env.possible_agents)
    if not all(isinstance(name, str) for name in names):
        raise InputError("its agents' names must be strings")
    if not 2 <= len(names) <= MAX_AGENTS:
        raise InputError(f"it must have 2 to {MAX_AGENTS} agents, not {len(names)}")
    learners = [request.learner] if isinstance(request.learner, str) else request.learner
    if not learners:
        raise InputError(f"say which agent learns, with --learner: {', '.join(names)}")
    others = dict(request.others)
    default = None if THE_REST in names else others.pop(THE_REST, None)
    for name in (*learners, *others):
        if name not in names:
            raise unknown("agent", name, names)
    for name in learners:
        if name in others:
            raise InputError(f"{name!r} cannot both learn and have a frozen policy")
        if learners.count(name) > 1:
            raise InputError(f"--learner gives {name!r} twice; give it once")
    for name in names:
        if name not in learners and name not in others:
            if default is None:
                raise InputError(
                    f"{name!r} has no policy; give one with --other {name}=POLICY, or one for all "
                    "the rest with --other '*=POLICY'"
                )
            others[name] = default
    return names, sorted(map(names.index, learners)), others


def _spaces(env: Any, names: Sequence[str], learner: int) -> tuple[int, list[Field]]:
    acts, sees = env.action_space(names[learner]), env.observation_space(names[learner])
    if not isinstance(acts, Discrete) or acts.start != 0 or int(acts.n) > MOST_ACTIONS:
        raise InputError(f"actions must be Discrete, from 0 and up to {MOST_ACTIONS}, not {acts}")
    for name in names:
        pairs = {"action": (acts, env.action_space(name))}
        pairs["observation"] = (sees, env.observation_space(name))
        for what, (own, its) in pairs.items():
            if own != its:
                raise InputError(
                    f"the learner imagines the others' views as its own, so all must share an "
                    f"{what} space, but {names[learner]!r} has {own} and {name!r} has {its}"
                )
    fields = list(fields_of(sees))
    if not 0 < (size := sum(field.size for field in fields)) <= MOST_FEATURES:
        raise InputError(f"an observation has {size:,} features; the limit is {MOST_FEATURES:,}")
    return int(acts.n), fields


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
