"""What a seat is told when it comes to a decision, or to its end.

An arrival is checked, and shares no memory with the environment, which may reuse its arrays.
"""

import copy
import reprlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from sonder_envs.adapters.actions import Controls
from sonder_envs.adapters.encoding import action_mask
from sonder_envs.errors import InputError
from sonder_envs.events import events_in

LARGEST_REWARD = float(np.finfo(np.float32).max)


class Arrival(NamedTuple):
    """A seat comes to its next decision, or to its end."""

    seat: int
    observation: Any
    mask: Any
    reward: float
    """Since its last decision."""
    terminated: bool
    ended: bool
    events: dict[str, float]
    """Since its last decision."""


def copied(value: Any) -> Any:
    """`copy.deepcopy`, but fast for what observations are made of."""
    kind = type(value)
    if kind is np.ndarray:
        return value.copy()
    if kind is dict:
        return {key: copied(part) for key, part in value.items()}
    if kind is tuple or kind is list:
        return kind(map(copied, value))
    return value if isinstance(value, int | float | np.number) else copy.deepcopy(value)


class Seats:
    """What the APIs have in common. `names` has each seat's key in the environment's dicts."""

    def __init__(self, env: Any) -> None:
        self.env, self.names = env, list(env.possible_agents)
        self.controls = [Controls(env.action_space(name)) for name in self.names]
        self._seen: dict[int, Any] = {}

    def _arrival(
        self, seat: int, seen: Any, info: Any, reward: Any, terminated: bool, ended: bool
    ) -> Arrival:
        # Many environments give no last observation to an agent that has just left.
        seen = self._seen[seat] = self._seen.get(seat) if seen is None else copied(seen)
        mask = action_mask(seen, info) if info or type(seen) is not np.ndarray else None
        if mask is not None:
            mask = self._legal(seat, mask)
        if type(reward) is not float or not abs(reward) <= LARGEST_REWARD:
            reward = checked_reward(reward, self.names[seat])
        return Arrival(seat, seen, mask, reward, terminated, ended, events_in(info) if info else {})

    def _legal(self, seat: int, mask: Any) -> Any:
        if not (controls := self.controls[seat]).is_numbered:
            return None
        if (legal := controls.legal(mask)).size != controls.size:
            raise InputError(
                f"the action_mask of {self.names[seat]!r} has {legal.size} entries, for "
                f"{controls.size} actions"
            )
        return legal

    def _for_environment(self, actions: Mapping[int, Any]) -> dict[Any, Any]:
        names, controls = self.names, self.controls
        return {names[seat]: controls[seat].for_environment(each) for seat, each in actions.items()}

    def _require_a_move(self, waiting: Sequence[Arrival]) -> None:
        """An empty mask may mean "not my turn" in a parallel environment, but not for all."""
        for each in waiting:
            if each.mask is None or np.count_nonzero(each.mask):
                return
        if waiting:
            raise InputError(
                f"{self.names[waiting[0].seat]!r} is live but has no legal action: its action_mask "
                "is empty; when the game is over, set its termination or truncation"
            )


def checked_reward(reward: Any, agent: str) -> float:
    try:
        number = float(reward if isinstance(reward, int | float) else np.asarray(reward).item())
    except (TypeError, ValueError, OverflowError):
        shown = reprlib.repr(reward)
        raise InputError(f"the reward of {agent!r} is {shown}, not one number") from None
    if not abs(number) <= LARGEST_REWARD:
        raise InputError(f"a reward is a NaN or an infinity in float32: {agent!r} got {number}")
    return number
