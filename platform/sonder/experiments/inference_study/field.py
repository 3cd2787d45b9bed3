"""A field of fruit, as a plain PettingZoo environment. It imports nothing of Sonder's."""

import random
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

SYMBOLS = ["floor", "hedge", "agent", "apples", "berries", "nuts", "mud"]
EVENTS = [*SYMBOLS[3:], "company"]
FLOOR, HEDGE, AGENT, APPLE, BERRY, NUT, MUD = range(7)
STEPS = ((0, 1), (1, 0), (0, -1), (-1, 0), (0, 0))
SIDE, EDGE, ROUNDS = 11, 2, 100
# Company pays in every round that it lasts, so a round of it counts as this much of a prize.
NEAR = 0.3
COUNTS = {"open": (5, 5, 5, 8), "plain": (4, 6, 3, 10), "guarded": (12, 1, 0, 0)}
# In the guarded world, nuts grow only here, ringed with mud that never dries.
GROVES = ((4, 4), (10, 10), (4, 10))

Cell = tuple[int, int]


class Field(ParallelEnv):
    """What is stepped on grows again elsewhere. `taste` is what pays "it", for each of EVENTS.

    The `plain` world reports no events, so they have to be read from its view.
    """

    def __init__(self, world: str = "open", taste: Sequence[float] = (0,) * 5) -> None:
        self.world, self.taste = world, dict(zip(EVENTS, taste, strict=True))
        self.taste["company"] *= NEAR
        self.possible_agents, self.metadata = ["it", "other"], {"symbols": SYMBOLS}

    def observation_space(self, agent: str) -> spaces.Box:
        return spaces.Box(0, MUD, (5, 5), np.uint8)

    def action_space(self, agent: str) -> spaces.Discrete:
        return spaces.Discrete(len(STEPS))

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[Any, ...]:
        self.random, self.time, self.agents = random.Random(seed), 0, list(self.possible_agents)
        self.map = np.pad(np.zeros((SIDE, SIDE), np.uint8), EDGE, constant_values=HEDGE)
        self.places: dict[str, Cell] = {}
        for y, x in GROVES if self.world == "guarded" else ():
            self.map[y - 1 : y + 2, x - 1 : x + 2], self.map[y, x] = MUD, NUT
        for kind, count in enumerate(COUNTS[self.world], APPLE):
            for _ in range(count):
                self.map[self._free()] = kind
        for name in self.agents:
            self.places[name] = self._free()
        return self._views(), {name: {} for name in self.agents}

    def step(self, actions: Mapping[str, int]) -> tuple[Any, ...]:
        events = {name: self._move(name, actions[name]) for name in self.agents}
        (y, x), (v, u) = self.places.values()
        if max(abs(y - v), abs(x - u)) == 1:
            events = {name: [*each, "company"] for name, each in events.items()}
        self.time += 1
        if self.time % 10 == 0:
            for grove in GROVES if self.world == "guarded" else ():
                self.map[grove] = NUT
        names, over = self.agents, self.time == ROUNDS
        self.agents = [] if over else names
        rewards = {"it": float(sum(self.taste[event] for event in events["it"])), "other": 0.0}
        infos = {n: {} if self.world == "plain" else {"events": events[n]} for n in names}
        ends = dict.fromkeys(names, False), dict.fromkeys(names, over)
        return self._views(), rewards, *ends, infos

    def _free(self) -> Cell:
        while True:
            cell = EDGE + self.random.randrange(SIDE), EDGE + self.random.randrange(SIDE)
            if not self.map[cell] and cell not in (*self.places.values(), *GROVES):
                return cell

    def _views(self) -> dict[str, Any]:
        shown = self.map.copy()
        for cell in self.places.values():
            shown[cell] = AGENT
        return {n: shown[y - 2 : y + 3, x - 2 : x + 3] for n, (y, x) in self.places.items()}

    def _move(self, name: str, action: int) -> list[str]:
        (y, x), (down, across) = self.places[name], STEPS[action]
        cell = y + down, x + across
        kind = int(self.map[cell])
        if kind == HEDGE or cell == (y, x):
            return []
        self.places[name] = cell
        if kind and (self.world != "guarded" or kind != MUD):
            self.map[cell] = FLOOR
            if self.world != "guarded" or kind != NUT:
                self.map[self._free()] = kind
        return [SYMBOLS[kind]] if kind else []
