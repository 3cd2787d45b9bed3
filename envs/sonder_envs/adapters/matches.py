"""One PettingZoo environment, parallel or turn-based, as a stream of arrivals.

An arrival is checked, and shares no memory with the environment, which may reuse its arrays.
"""

import copy
import reprlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from sonder_envs.adapters.encoding import action_mask
from sonder_envs.adapters.generators import Generators, global_generators, hashed
from sonder_envs.errors import InputError
from sonder_envs.events import events_in

LARGEST_REWARD = float(np.finfo(np.float32).max)
FROM_RESET = ("observations", "infos")
FROM_STEP = ("observations", "rewards", "terminations", "truncations", "infos")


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


class Match(Protocol):
    def reset(self, seed: int) -> list[Arrival]: ...

    def advance(self, actions: Mapping[int, int]) -> list[Arrival]:
        """Takes an action for each seat that last arrived at a decision."""

    def cut_off(self) -> list[Arrival]:
        """Ends the episode here, for the seats that are between two arrivals. Reset after it."""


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


class _Seats:
    """What the two APIs have in common."""

    def __init__(self, env: Any, names: Sequence[str]) -> None:
        self.env, self.names = env, names
        self._mask_shape = (int(env.action_space(names[0]).n),)
        self._seen: dict[int, Any] = {}

    def _arrival(
        self, seat: int, seen: Any, info: Any, reward: Any, terminated: bool, ended: bool
    ) -> Arrival:
        # Many environments give no last observation to an agent that has just left.
        seen = self._seen[seat] = self._seen.get(seat) if seen is None else copied(seen)
        mask = action_mask(seen, info) if info or type(seen) is not np.ndarray else None
        if mask is not None and (mask := np.array(mask, bool).ravel()).shape != self._mask_shape:
            raise InputError(
                f"the action_mask of {self.names[seat]!r} has {mask.size} entries, for "
                f"{self._mask_shape[0]} actions"
            )
        if type(reward) is not float or not abs(reward) <= LARGEST_REWARD:
            reward = checked_reward(reward, self.names[seat])
        return Arrival(seat, seen, mask, reward, terminated, ended, events_in(info) if info else {})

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


def _tables(result: Any, method: str, names: Sequence[str]) -> Sequence[Mapping[str, Any]]:
    if not isinstance(result, tuple | list) or len(result) != len(names):
        wanted = f"{', '.join(names[:-1])} and {names[-1]}"
        raise InputError(f"its {method}() must return {wanted}, as in PettingZoo")
    for name, table in zip(names, result, strict=True):
        if type(table) is not dict and not isinstance(table, Mapping):
            raise InputError(
                f"the {name} from its {method}() must be a dict by agent, not {reprlib.repr(table)}"
            )
    return result


class ParallelMatch(_Seats):
    def reset(self, seed: int) -> list[Arrival]:
        result = _tables(self.env.reset(seed=seed), "reset", FROM_RESET)
        self._seen, self._playing = {}, set[int]()
        return self._arrivals(result[0], {}, {}, {}, result[1])

    def advance(self, actions: Mapping[int, int]) -> list[Arrival]:
        result = self.env.step({self.names[seat]: action for seat, action in actions.items()})
        rewards = _tables(result, "step", FROM_STEP)[1]
        # An agent that is left out gets 0, so other keys would leave every agent unpaid.
        if rewards and rewards.keys().isdisjoint(self.names):
            raise InputError(
                f"its rewards have the keys {reprlib.repr(list(rewards))}, not its agents' names"
            )
        return self._arrivals(*result)

    def cut_off(self) -> list[Arrival]:
        return []

    def _arrivals(
        self, observations: Any, rewards: Any, terminations: Any, truncations: Any, infos: Any
    ) -> list[Arrival]:
        arrivals, live = [], self.env.agents
        for seat, name in enumerate(self.names):
            plays_on = name in live
            # One that has left may still be paid, as a member of a team.
            paid_late = not plays_on and seat in self._seen and name in rewards
            if seat in self._playing or (plays_on and name in observations) or paid_late:
                truncated = bool(truncations.get(name))
                terminated = bool(terminations.get(name)) or not (plays_on or truncated)
                given = observations.get(name), infos.get(name), rewards.get(name, 0.0)
                arrivals.append(self._arrival(seat, *given, terminated, terminated or truncated))
        waiting = [each for each in arrivals if not each.ended]
        self._require_a_move(waiting)
        self._playing = {each.seat for each in waiting}
        return arrivals


class TurnMatch(_Seats):
    def reset(self, seed: int) -> list[Arrival]:
        self._seen, self._over = {}, False
        self.env.reset(seed=seed)
        return self._arrivals()

    def advance(self, actions: Mapping[int, int]) -> list[Arrival]:
        self.env.step(*actions.values())
        return self._arrivals()

    def cut_off(self) -> list[Arrival]:
        env = self.env
        if self._over:
            return []
        mover = env.agent_selection
        arrivals = [self._last_of(name) for name in list(env.agents) if name != mover]
        return [each._replace(ended=True) for each in arrivals]

    def _arrivals(self) -> list[Arrival]:
        """Those whose episode has ended, and then the seat whose turn it is."""
        env, arrivals = self.env, list[Arrival]()
        while env.agents:
            arrivals.append(arrival := self._read(env.agent_selection, *env.last()))
            if not arrival.ended:
                self._require_a_move([arrival])
                return arrivals
            # A wrapper may start the next game within the last agent's last step.
            is_last = len(env.agents) == 1
            if any(each.seat == arrival.seat for each in arrivals[:-1]):
                raise InputError(
                    f"{self.names[arrival.seat]!r} has ended, and step(None) does not remove it "
                    "from `agents`; see PettingZoo's _was_dead_step"
                )
            env.step(None)
            if is_last:
                break
        self._over = True
        return arrivals

    def _read(
        self, name: str, seen: Any, reward: Any, terminated: Any, truncated: Any, info: Any
    ) -> Arrival:
        ended = bool(terminated or truncated)
        return self._arrival(self.names.index(name), seen, info, reward, bool(terminated), ended)

    def _last_of(self, name: str) -> Arrival:
        """What `last()` would give if it were that agent's turn. A wrapper may override it."""
        env = layer = self.env
        while layer is not None:
            if "agent_selection" in vars(layer):
                layer.agent_selection = name
            layer = vars(layer).get("env")
        if env.agent_selection == name:
            return self._read(name, *env.last())
        tables = env._cumulative_rewards, env.terminations, env.truncations, env.infos
        return self._read(name, env.observe(name), *(table[name] for table in tables))


class WatchedMatch(_Seats):
    """One that someone else steps, and whose dicts show only the seats that arrive."""

    def arrivals(
        self, observations: Any, rewards: Any, terminations: Any, truncations: Any, infos: Any
    ) -> list[Arrival]:
        arrivals = []
        for seat, name in enumerate(self.names):
            terminated = bool(terminations.get(name) or terminations.get("__all__"))
            ended = terminated or bool(truncations.get(name) or truncations.get("__all__"))
            if name in observations or (ended and seat in self._seen):
                given = observations.get(name), infos.get(name), rewards.get(name, 0.0)
                arrivals.append(self._arrival(seat, *given, terminated, ended))
        return arrivals


class IsolatedMatch:
    """A match that draws from global generators, with a state of them that is its alone."""

    def __init__(self, match: Match, generators: Generators) -> None:
        self._match, self._generators = match, generators

    def reset(self, seed: int) -> list[Arrival]:
        self._seed, self._steps = seed, 0
        self._generators.seed(hashed("environment", seed))
        return self._keep(self._match.reset(seed))

    def advance(self, actions: Mapping[int, int]) -> list[Arrival]:
        return self._resume(lambda: self._match.advance(actions))

    def cut_off(self) -> list[Arrival]:
        return self._resume(self._match.cut_off)

    def _resume(self, play: Callable[[], list[Arrival]]) -> list[Arrival]:
        self._generators.set(self._states)
        return self._keep(play())

    def _keep(self, arrivals: list[Arrival]) -> list[Arrival]:
        self._states, self._steps = self._generators.get(), self._steps + 1
        # Whoever draws next must not get the numbers that this match will get.
        self._generators.seed(hashed("between", self._seed, self._steps))
        return arrivals


def is_turn_based(env: Any) -> bool:
    return hasattr(env, "last")


def open_match(env: Any, names: Sequence[str], generators: Sequence[str] = ()) -> Match:
    """`generators` names the global ones that the environment draws from."""
    match: Match = TurnMatch(env, names) if is_turn_based(env) else ParallelMatch(env, names)
    used = [thing for name, thing in global_generators().items() if name in generators]
    return IsolatedMatch(match, Generators(used)) if used else match
