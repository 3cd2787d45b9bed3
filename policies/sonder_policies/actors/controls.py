"""What the actors of a user's agents have in common: they answer in the environment's terms."""

import reprlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

from sonder_envs.adapters.actions import ActionSpace, Controls
from sonder_envs.adapters.encoding import MASK
from sonder_envs.arrays import Array, action_type
from sonder_envs.errors import InputError
from sonder_envs.plugins import raised
from sonder_envs.spec import EnvSpec
from sonder_envs.vector_env import Turn

NO_MEMORY = np.zeros(0)


def controls_of(turn: Turn) -> Controls:
    """A game's actions are plain numbers."""
    return getattr(turn, "controls", None) or _numbers(turn.legal.shape[1])


@cache
def _numbers(count: int) -> Controls:
    return ActionSpace(sizes=[count]).controls


def checked(answers: Sequence[Any], turn: Turn, policy: str, task: EnvSpec) -> Any:
    """From an action of the seat's space for each world, to what the turn takes."""
    controls, actions = controls_of(turn), []
    for answer, legal in zip(answers, turn.legal, strict=True):
        if (action := controls.read(answer)) is None:
            raise InputError(f"{policy} returned {reprlib.repr(answer)}, not {controls.wanted}")
        if controls.is_numbered and not (legal[action] or task.blocks_moves):
            allowed = [controls.for_environment(each) for each in np.flatnonzero(legal).tolist()]
            raise InputError(
                f"{policy} returned the illegal action {answer}, where the action_mask allows "
                f"{allowed}; a parameter named {MASK} gets the mask"
            )
        actions.append(action)
    return np.array(actions, action_type(controls.size)) if controls.is_numbered else actions


@contextmanager
def blaming(policy: str) -> Iterator[None]:
    """What its library raises becomes a refusal that names the policy."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{policy} {raised(error)}") from error


def stacked(observations: Sequence[Any]) -> Any:
    """One observation, each of whose arrays has a first axis for the worlds."""
    if isinstance(first := observations[0], Mapping):
        return {key: stacked([each[key] for each in observations]) for key in first}
    if isinstance(first, tuple):
        return tuple(map(stacked, zip(*observations, strict=True)))
    return np.stack(observations)


def masks_of(turn: Turn) -> Array | tuple[Array, ...] | None:
    controls = controls_of(turn)
    return stacked(list(map(controls.mask, turn.legal))) if controls.is_numbered else None
