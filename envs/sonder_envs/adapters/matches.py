"""One environment, parallel, turn-based or RLlib's, as a stream of arrivals."""

import reprlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from sonder_envs.adapters.arrivals import Arrival, Seats, checked_reward
from sonder_envs.adapters.conversions import RLlibEnv
from sonder_envs.adapters.generators import Generators, global_generators, hashed
from sonder_envs.errors import InputError

FROM_RESET = ("observations", "infos")
FROM_STEP = ("observations", "rewards", "terminations", "truncations", "infos")


class Match(Protocol):
    def reset(self, seed: int) -> list[Arrival]: ...

    def advance(self, actions: Mapping[int, Any]) -> list[Arrival]:
        """Takes an action for each seat that last arrived at a decision."""

    def cut_off(self) -> list[Arrival]:
        """Ends the episode here, for the seats that are between two arrivals. Reset after it."""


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


class ParallelMatch(Seats):
    def reset(self, seed: int) -> list[Arrival]:
        result = _tables(self.env.reset(seed=seed), "reset", FROM_RESET)
        self._seen, self._playing = {}, set[int]()
        return self._arrivals(result[0], {}, {}, {}, result[1])

    def advance(self, actions: Mapping[int, Any]) -> list[Arrival]:
        result = self.env.step(self._for_environment(actions))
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


class TurnMatch(Seats):
    def reset(self, seed: int) -> list[Arrival]:
        self._seen, self._over = {}, False
        self.env.reset(seed=seed)
        return self._arrivals()

    def advance(self, actions: Mapping[int, Any]) -> list[Arrival]:
        self.env.step(*self._for_environment(actions).values())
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


class RLlibMatch(Seats):
    """The agents that get an observation decide next. Any agent may be paid at any step."""

    def reset(self, seed: int) -> list[Arrival]:
        observations, infos = _tables(self.env.reset(seed=seed), "reset", FROM_RESET)
        self._seen, self._playing, self._owed = {}, set[int](), [0.0] * len(self.names)
        return self._arrivals(observations, {}, {}, {}, infos)

    def advance(self, actions: Mapping[int, Any]) -> list[Arrival]:
        result = self.env.step(self._for_environment(actions))
        self._playing |= actions.keys()
        return self._arrivals(*_tables(result, "step", FROM_STEP))

    def cut_off(self) -> list[Arrival]:
        return [self._pay(seat, None, None, False, True) for seat in sorted(self._playing)]

    def _arrivals(
        self, observations: Any, rewards: Any, terminations: Any, truncations: Any, infos: Any
    ) -> list[Arrival]:
        arrivals, is_over = [], terminations.get("__all__") or truncations.get("__all__")
        for seat, name in enumerate(self.names):
            self._owed[seat] += checked_reward(rewards.get(name, 0.0), name)
            truncated = truncations.get(name) or truncations.get("__all__")
            terminated = bool(terminations.get(name) or (is_over and not truncated))
            ended = terminated or bool(truncated)
            is_due = seat in self._playing or (self._owed[seat] and seat in self._seen)
            if name in observations or (ended and is_due):
                given = observations.get(name), infos.get(name)
                arrivals.append(self._pay(seat, *given, terminated, ended))
        self._require_a_move([each for each in arrivals if not each.ended])
        return arrivals

    def _pay(self, seat: int, seen: Any, info: Any, terminated: bool, ended: bool) -> Arrival:
        owed, self._owed[seat] = self._owed[seat], 0.0
        self._playing.discard(seat)
        return self._arrival(seat, seen, info, owed, terminated, ended)


class WatchedMatch(Seats):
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

    def advance(self, actions: Mapping[int, Any]) -> list[Arrival]:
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
    return hasattr(env, "last") or isinstance(env, RLlibEnv)


def open_match(env: Any, generators: Sequence[str] = ()) -> Match:
    """`generators` names the global ones that the environment draws from."""
    in_turns = RLlibMatch if isinstance(env, RLlibEnv) else TurnMatch
    match: Match = in_turns(env) if is_turn_based(env) else ParallelMatch(env)
    used = [thing for name, thing in global_generators().items() if name in generators]
    return IsolatedMatch(match, Generators(used)) if used else match
