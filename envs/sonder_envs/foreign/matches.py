"""One foreign environment, parallel or turn-based, as a stream of arrivals."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from sonder_envs.foreign.encoding import action_mask


class Arrival(NamedTuple):
    """A seat comes to its next decision, or to its end."""

    seat: int
    observation: Any
    mask: Any
    reward: float
    """Since its last decision."""
    terminated: bool
    ended: bool


class ParallelMatch:
    def __init__(self, env: Any, names: Sequence[str]) -> None:
        self.env, self.names = env, names
        self._playing: dict[int, Any] = {}

    def reset(self, seed: int) -> list[Arrival]:
        observations, infos = self.env.reset(seed=seed)
        self._playing = {}
        return self._arrivals(observations, {}, {}, {}, infos)

    def advance(self, actions: Mapping[int, int]) -> list[Arrival]:
        return self._arrivals(*self.env.step({self.names[s]: a for s, a in actions.items()}))

    def _arrivals(
        self, observations: Any, rewards: Any, terminations: Any, truncations: Any, infos: Any
    ) -> list[Arrival]:
        arrivals = []
        for seat, name in enumerate(self.names):
            plays_on = name in self.env.agents
            if seat in self._playing or (plays_on and name in observations):
                # Many environments give no last observation to an agent that has just left.
                seen = observations[name] if name in observations else self._playing[seat]
                truncated = bool(truncations.get(name))
                terminated = bool(terminations.get(name)) or not (plays_on or truncated)
                ended = terminated or truncated
                mask = action_mask(seen, infos.get(name, {}))
                arrivals.append(Arrival(seat, seen, mask, rewards.get(name, 0), terminated, ended))
        self._playing = {each.seat: each.observation for each in arrivals if not each.ended}
        return arrivals


class TurnMatch:
    def __init__(self, env: Any, names: Sequence[str]) -> None:
        self.env, self.names = env, names

    def reset(self, seed: int) -> list[Arrival]:
        self.env.reset(seed=seed)
        return self._arrivals()

    def advance(self, actions: Mapping[int, int]) -> list[Arrival]:
        self.env.step(*actions.values())
        return self._arrivals()

    def _arrivals(self) -> list[Arrival]:
        """Those whose episode has ended, and then the seat whose turn it is."""
        arrivals = []
        while self.env.agents:
            seen, reward, terminated, truncated, info = self.env.last()
            seat, ended = self.names.index(self.env.agent_selection), bool(terminated or truncated)
            arrivals.append(Arrival(seat, seen, action_mask(seen, info), reward, terminated, ended))
            if not ended:
                break
            self.env.step(None)
        return arrivals


def open_match(env: Any, names: Sequence[str]) -> ParallelMatch | TurnMatch:
    return TurnMatch(env, names) if hasattr(env, "last") else ParallelMatch(env, names)
