"""One world of a game with named agents: what the PettingZoo and RLlib environments share."""

import operator
import secrets
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from sonder_envs.errors import InputError, unknown
from sonder_envs.games.chance import derive
from sonder_envs.games.engine import Engine
from sonder_envs.games.game import Game
from sonder_envs.games.rules import NEXT_EPISODE
from sonder_envs.games.symbols import ACTIONS, EVENTS, SCRIPTS, STEP
from sonder_envs.task import Array

Observation = dict[str, Array]

EVENT_NAMES = [tuple(EVENTS[i] for i in range(STEP) if bits >> i & 1) for bits in range(1 << STEP)]
_BATCHES_OF_ONE = [np.array([action], np.int8) for action in range(len(ACTIONS))]


class Match:
    """After each `move`, `rewards` and `events` hold what it brought each seat."""

    def __init__(self, game: Game) -> None:
        self.game, self.engine = game, Engine(game)
        self.seats = {name: seat for seat, name in enumerate(game.names)}
        self.key: int | None = None
        self.turn = 0
        self.terminated = self.truncated = False
        self.rewards: list[float] = []
        self.events: list[tuple[str, ...]] = []

    @property
    def is_running(self) -> bool:
        return self.key is not None and not (self.terminated or self.truncated)

    def reset(self, seed: int | None = None) -> None:
        """Without a seed, the episode that follows the last one in a batch, or else any."""
        if seed is not None:
            self.key = checked_seed(seed)
        elif self.key is not None:
            self.key = derive(np.uint64(self.key), NEXT_EPISODE)
        else:
            self.key = secrets.randbits(64)
        self.engine.reset([self.key])
        self.turn = 0
        self.terminated = self.truncated = False

    def seat(self, agent: str) -> int:
        if agent not in self.seats:
            raise unknown("agent", str(agent), self.seats)
        return self.seats[agent]

    def observe(self, seat: int) -> Observation:
        observation, legal = self.engine.observe(seat)
        return {"observation": observation[0], "action_mask": legal[0].view(np.int8)}

    def scripted_action(self, agent: str) -> int:
        self.require_running()
        seat = self.seat(agent)
        if self.game.agents[seat].policy not in SCRIPTS:
            raise InputError(f"{agent!r} has no script, so its action is yours to choose")
        return self.engine.scripted_actions(seat).item()

    def checked_action(self, agent: str, action: Any) -> int:
        try:
            if 0 <= (number := operator.index(action)) < len(ACTIONS):
                return number
        except TypeError:
            pass
        choices = ", ".join(f"{number} ({name})" for number, name in enumerate(ACTIONS))
        raise InputError(f"{agent!r} cannot take the action {action!r}; choose from {choices}")

    def action_in(self, actions: Mapping[str, Any], agent: str) -> int:
        if agent not in actions:
            raise InputError(f"the actions have none for {agent!r}")
        return self.checked_action(agent, actions[agent])

    def require_running(self) -> None:
        if not self.is_running:
            raise InputError("no episode is running: call reset() first")

    def move(self, action: int) -> None:
        """The seat whose turn it is takes a checked action."""
        self.engine.move(self.turn, _BATCHES_OF_ONE[action])
        world, seats = self.engine.worlds[0], len(self.seats)
        self.turn = int(world["turn"])
        self.rewards = world["reward"].tolist()[:seats]
        self.events = [EVENT_NAMES[bits] for bits in world["events"].tolist()[:seats]]
        if self.turn == 0:
            self.terminated, self.truncated = bool(world["terminated"]), bool(world["truncated"])
            idle = int(world["idle"])
            for seat in range(seats):
                if idle >> seat & 1:
                    self.events[seat] += ("step",)

    def draw(self) -> Array:
        from sonder_envs.games.drawing import draw_world

        if self.key is None:
            self.require_running()
        return draw_world(self.engine)


def checked_seed(seed: Any) -> int:
    if not isinstance(seed, int | np.integer) or not 0 <= seed < 2**64:
        raise InputError(f"a seed is a whole number from 0 to 2**64 - 1, not {seed!r}")
    return int(seed)


def observation_space(engine: Engine, state: bool = False) -> spaces.Dict:
    """With `state`, it also holds the whole world, as `Engine.snapshots` gives it."""
    parts: dict[str, spaces.Space[Any]] = {
        "observation": spaces.MultiDiscrete(engine.task.observation.sizes, np.uint8),
        "action_mask": spaces.Box(0, 1, (len(ACTIONS),), np.int8),
    }
    if state:
        parts["state"] = spaces.Box(0, 255, engine.snapshots().shape[1:], np.uint8)
    return spaces.Dict(parts)
