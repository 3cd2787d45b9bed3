"""One world of a game with named agents: what the PettingZoo and RLlib environments share."""

import operator
import secrets
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from sonder_envs.arrays import Array
from sonder_envs.errors import InputError, unknown
from sonder_envs.games import single
from sonder_envs.games.engine import Engine
from sonder_envs.games.game import Game
from sonder_envs.games.rng import derive
from sonder_envs.games.rules import NEXT_EPISODE
from sonder_envs.games.simultaneous.single import play_round
from sonder_envs.games.symbols import CONDUCTS, SCRIPTS

Observation = dict[str, Array]

MOST_REPORTS = 4096


class Report(NamedTuple):
    """What some moves brought each agent. Reports are shared, so copy before changing one."""

    rewards: dict[str, float]
    events: dict[str, tuple[str, ...]]
    turn: int
    terminated: bool
    truncated: bool


class Match:
    def __init__(self, game: Game, engine: Engine | None = None) -> None:
        self.game, self.engine = game, engine or Engine(game)
        self.seats = {name: seat for seat, name in enumerate(game.names)}
        self.scripted = {
            n: seat for n, seat in self.seats.items() if game.agents[seat].policy in SCRIPTS
        }
        self.key: int | None = None
        self.turn = 0
        self.is_running = False
        self.played = bytearray()
        """The episode's actions. With `key`, they give the whole of it."""
        self._report = np.zeros(1, single.REPORT)
        self._reports: dict[bytes, Report] = {}

    def reset(self, seed: int | None = None) -> None:
        """Without a seed, the episode that follows the last one in a batch, or else any."""
        if seed is not None:
            self.key = checked_seed(seed)
        elif self.key is not None:
            self.key = derive(np.uint64(self.key), NEXT_EPISODE)
        else:
            self.key = secrets.randbits(64)
        self.engine.reset([self.key])
        self.turn, self.is_running, self.played = 0, True, bytearray()

    def seat(self, agent: str) -> int:
        if agent not in self.seats:
            raise unknown("agent", str(agent), self.seats)
        return self.seats[agent]

    def observe(self, seat: int) -> Observation:
        observation, legal = self.engine.observe(seat)
        return {"observation": observation[0], "action_mask": legal[0].view(np.int8)}

    def observe_all(self) -> dict[str, Observation]:
        engine, count = self.engine, len(self.seats)
        if engine.simultaneous:
            seen, legal = (side[:, 0] for side in engine.observe_all())
            legal = legal.view(np.int8)
        else:
            seen = np.empty((count, engine.entries), np.uint8)
            legal = np.empty((count, engine.task.actions), np.int8)
            single.observe_seats(engine.rules, engine.worlds, engine.cells, seen, legal)
        return {
            name: {"observation": seen[seat], "action_mask": legal[seat]}
            for name, seat in self.seats.items()
        }

    def scripted_action(self, agent: str) -> int:
        self.require_running()
        if agent not in self.scripted:
            self.seat(agent)
            raise InputError(f"{agent!r} has no script, so its action is yours to choose")
        engine, seat = self.engine, self.scripted[agent]
        if engine.simultaneous or self.game.agents[seat].policy in CONDUCTS:
            return int(engine.scripted_actions(seat)[0])
        return single.script_seat(engine.rules, engine.worlds, engine.cells, seat, engine.search)

    def checked_action(self, agent: str, action: Any) -> int:
        try:
            if 0 <= (number := operator.index(action)) < len(self.game.actions):
                return number
        except TypeError:
            pass
        choices = ", ".join(f"{number} ({name})" for number, name in enumerate(self.game.actions))
        raise InputError(f"{agent!r} cannot take the action {action!r}; choose from {choices}")

    def action_in(self, actions: Mapping[str, Any], agent: str) -> int:
        if agent not in actions:
            raise InputError(f"the actions have none for {agent!r}")
        return self.checked_action(agent, actions[agent])

    def require_running(self) -> None:
        if not self.is_running:
            raise InputError("no episode is running: call reset() first")

    def move(self, *actions: int) -> Report:
        """Plays checked actions in turn, up to the end of this round at most."""
        engine, moves = self.engine, bytes(actions)
        if engine.simultaneous:
            return self._choose(moves)
        single.play_moves(engine.rules, engine.worlds, engine.cells, moves, self._report)
        self.played += moves
        # Few different things happen in a game, and looking one up is faster than reading it.
        report = self._reports.get(written := self._report.tobytes())
        if report is None:
            if len(self._reports) == MOST_REPORTS:
                self._reports.clear()
            report = self._reports[written] = self._read_report()
        self.turn, self.is_running = report.turn, not (report.terminated or report.truncated)
        return report

    def _choose(self, moves: bytes) -> Report:
        """Where moves are simultaneous, nothing happens until the last seat has chosen."""
        engine, names = self.engine, self.game.names
        self.played += moves
        self.turn = len(self.played) % len(names)
        if self.turn:
            unpaid = dict.fromkeys(names, 0.0)
            return Report(
                unpaid, dict.fromkeys(names, ()), self.turn, terminated=False, truncated=False
            )
        play_round(*engine.arrays, np.array(self.played[-len(names) :], np.int8)[:, None])
        world, amounts = engine.worlds[0], engine.extras["amounts"][0].tolist()
        *named, step = self.game.events
        events, idle = {}, int(world["idle"])
        for name, seat in self.seats.items():
            happened = [each for i, each in enumerate(named) for _ in range(amounts[seat][i])]
            events[name] = (*happened, *[step] * (idle >> seat & 1))
        self.is_running = not world["truncated"]
        paid = dict(zip(names, world["reward"].tolist(), strict=False))
        return Report(paid, events, 0, terminated=False, truncated=not self.is_running)

    def _read_report(self) -> Report:
        rewards, by_move, idle, turn, terminated, truncated = self._report[0].tolist()
        events: dict[str, tuple[str, ...]] = {}
        *named, step = self.game.events
        for name, seat in self.seats.items():
            moves = by_move[:, seat].tolist()
            names = [
                each for bits in moves if bits for bit, each in enumerate(named) if bits >> bit & 1
            ]
            events[name] = (*names, step) if idle >> seat & 1 else tuple(names)
        paid = {name: float(rewards[seat]) for name, seat in self.seats.items()}
        return Report(paid, events, turn, terminated, truncated)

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
        "action_mask": spaces.Box(0, 1, (engine.task.actions,), np.int8),
    }
    if state:
        parts["state"] = spaces.Box(0, 255, engine.snapshots().shape[1:], np.uint8)
    return spaces.Dict(parts)
