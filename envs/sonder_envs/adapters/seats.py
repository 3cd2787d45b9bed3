"""Who sits where in a PettingZoo environment, and which seats are alike."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from sonder_envs.adapters.actions import Controls, described
from sonder_envs.adapters.encoding import MOST_FEATURES, Field, fields_of
from sonder_envs.errors import InputError, unknown
from sonder_envs.games.seating import THE_REST
from sonder_envs.spec import MOST_ACTIONS

MOST_AGENTS = 64


class Seating(NamedTuple):
    names: list[str]
    learners: list[int]
    policies: dict[str, str]
    """Of the agents that do not learn."""
    controls: list[Controls]
    like: list[int | None]
    """For each seat, the learner as whose its observations are read, if any."""
    fields: dict[int, list[Field]]
    """By each learner that is in `like`."""


def seating(env: Any, learner: str | Sequence[str] | None, others: Mapping[str, str]) -> Seating:
    keys = list(env.possible_agents)
    names = list(map(str, keys))
    if not 0 < len(names) <= MOST_AGENTS:
        raise InputError(f"it must have 1 to {MOST_AGENTS} possible_agents, not {len(names)}")
    if len(set(names)) < len(names):
        raise InputError(f"its agents must have different names, not {names}")
    chosen = [learner] if isinstance(learner, str) else list(learner or ())
    if not chosen:
        raise InputError(f"say which agent learns, with --learner: {', '.join(names)}")
    policies = policies_of(names, chosen, others)
    learners = sorted(map(names.index, chosen))
    spaces = [(env.observation_space(key), env.action_space(key)) for key in keys]
    controls = [Controls(actions) for _, actions in spaces]
    like: list[int | None] = []
    for seat, pair in enumerate(spaces):
        models = learners if seat in learners else learners[:1]
        like.append(next((each for each in models if each == seat or spaces[each] == pair), None))
    for seat in learners:
        if not controls[seat].is_numbered or controls[seat].size > MOST_ACTIONS:
            raise InputError(
                f"{names[seat]!r} acts in {described(controls[seat].space)}, and a learner needs "
                f"Discrete, MultiDiscrete or MultiBinary actions, at most {MOST_ACTIONS:,} in all"
            )
    fields = {s: fields_for(names[s], spaces[s][0]) for s in learners if like[s] == s}
    first = learners[0]
    for seat, own in fields.items():
        if any(field.is_picture for field in (*own, *fields[first])) and own != fields[first]:
            raise InputError(
                f"learners that see pictures must share an observation space, but {names[first]!r} "
                f"has {described(spaces[first][0])} and {names[seat]!r} has "
                f"{described(spaces[seat][0])}"
            )
    return Seating(names, learners, policies, controls, like, fields)


def policies_of(
    names: Sequence[str], learners: Sequence[str], others: Mapping[str, str]
) -> dict[str, str]:
    policies = dict(others)
    default = None if THE_REST in names else policies.pop(THE_REST, None)
    for name in (*learners, *policies):
        if name not in names:
            raise unknown("agent", name, names)
    for name in learners:
        if name in policies:
            raise InputError(f"{name!r} cannot both learn and have a frozen policy")
        if learners.count(name) > 1:
            raise InputError(f"--learner gives {name!r} twice; give it once")
    for name in names:
        if name not in learners and name not in policies:
            if default is None:
                raise InputError(
                    f"{name!r} has no policy; give one with --other {name}=POLICY, or one for all "
                    f"the rest with --other '{THE_REST}=POLICY'"
                )
            policies[name] = default
    return policies


def fields_for(agent: str, space: Any) -> list[Field]:
    try:
        fields = list(fields_of(space))
        if not 0 < (size := sum(field.size for field in fields)) <= MOST_FEATURES:
            raise InputError(f"it has {size:,} features, and the limit is {MOST_FEATURES:,}")
    except InputError as error:
        raise InputError(f"{agent!r} observes {described(space)}: {error}") from None
    return fields
