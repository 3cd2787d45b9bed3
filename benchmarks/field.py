"""A field of fruit as a plain PettingZoo environment, and three makes of agent for it."""

import random

import numba
import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

SYMBOLS = ["floor", "hedge", "agent", "apples", "berries", "nuts", "mud"]
EVENTS = [*SYMBOLS[3:], "company"]
FLOOR, HEDGE, AGENT, APPLE, BERRY, NUT, MUD = range(7)
STEPS = ((0, 1), (1, 0), (0, -1), (-1, 0), (0, 0))
SIDE, EDGE, ROUNDS, DEPTH = 11, 2, 100, 4
# Company pays in every round that it lasts, so a round of it counts as this much of a prize.
NEAR = 0.3
COUNTS = {"open": (5, 5, 5, 8), "plain": (4, 6, 3, 10), "guarded": (12, 1, 0, 0)}
# In the guarded world, nuts grow only here, ringed with mud that never dries.
GROVES = ((4, 4), (10, 10), (4, 10))


class Field(ParallelEnv):
    """What is stepped on grows again elsewhere. `taste` is what pays "it", for each of EVENTS.

    The `plain` world reports no events, so they have to be read from its view.
    """

    possible_agents = ("it", "other")

    def __init__(self, world="open", taste=(0,) * 5):
        self.world, self.taste = world, dict(zip(EVENTS, taste, strict=True))
        self.taste["company"] *= NEAR
        self.metadata = {"symbols": SYMBOLS}

    def observation_space(self, name):
        return spaces.Box(0, MUD, (5, 5), np.uint8)

    def action_space(self, name):
        return spaces.Discrete(len(STEPS))

    def reset(self, seed=None, options=None):
        self.random, self.time, self.agents = random.Random(seed), 0, list(self.possible_agents)
        self.map = np.pad(np.zeros((SIDE, SIDE), np.uint8), EDGE, constant_values=HEDGE)
        self.places, self.picked = {}, []
        for y, x in GROVES if self.world == "guarded" else ():
            self.map[y - 1 : y + 2, x - 1 : x + 2], self.map[y, x] = MUD, NUT
        for kind, count in enumerate(COUNTS[self.world], APPLE):
            for _ in range(count):
                self.map[self.free()] = kind
        for name in self.agents:
            self.places[name] = self.free()
        return self.views(), {name: {} for name in self.agents}

    def free(self):
        while True:
            cell = tuple(EDGE + self.random.randrange(SIDE) for _ in range(2))
            if not self.map[cell] and cell not in (*self.places.values(), *GROVES):
                return cell

    def views(self):
        shown = self.map.copy()
        for cell in self.places.values():
            shown[cell] = AGENT
        return {n: shown[y - 2 : y + 3, x - 2 : x + 3] for n, (y, x) in self.places.items()}

    def step(self, actions):
        events = {name: self.move(name, actions[name]) for name in self.agents}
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
        return self.views(), rewards, dict.fromkeys(names, False), dict.fromkeys(names, over), infos

    def move(self, name, action):
        (y, x), (down, across) = self.places[name], STEPS[action]
        cell = y + down, x + across
        kind = int(self.map[cell])
        if kind == HEDGE or cell == (y, x):
            return []
        self.places[name] = cell
        if kind and (self.world != "guarded" or kind != MUD):
            self.map[cell] = FLOOR
            if self.world != "guarded" or kind != NUT:
                self.map[self.free()] = kind
        return [SYMBOLS[kind]] if kind else []


@numba.njit(cache=True)
def plan(cells, here, other, taste, discount):
    """Action values from trying every path of DEPTH moves on the whole map. Beyond them, the best
    prize that is left draws it on."""
    worth = np.zeros(cells.shape)
    for kind in range(APPLE, MUD + 1):
        worth += (cells == kind) * taste[kind - APPLE]
    beyond = worth.clip(0, None)
    beyond[other] = max(beyond[other], taste[4] * NEAR / (1 - discount))
    for _ in range(2 * SIDE):
        beyond[1:-1, 1:-1] = np.maximum(
            beyond[1:-1, 1:-1],
            discount
            * np.maximum(
                np.maximum(beyond[2:, 1:-1], beyond[:-2, 1:-1]),
                np.maximum(beyond[1:-1, 2:], beyond[1:-1, :-2]),
            ),
        )
    q, path = np.full(len(STEPS), -np.inf), np.empty(DEPTH, np.int64)
    for number in range(len(STEPS) ** DEPTH):
        (y, x), total, weight = here, 0.0, 1.0
        for depth in range(DEPTH):
            down, across = STEPS[number // len(STEPS) ** depth % len(STEPS)]
            path[depth] = -1
            if cells[y + down, x + across] != HEDGE and (down or across):
                y, x = y + down, x + across
                if y * len(cells) + x not in path[:depth]:
                    total += weight * worth[y, x]
                path[depth] = y * len(cells) + x
            total += weight * taste[4] * NEAR * (max(abs(y - other[0]), abs(x - other[1])) == 1)
            weight *= discount
        first = number % len(STEPS)
        q[first] = max(q[first], total + weight * 0.5 * beyond[y, x])
    return q


def rule_of_thumb(cells, here, other, taste, discount):
    """Goes toward the best thing as the crow flies, and minds only the next step's costs."""
    prizes = [(*cell, taste[cells[tuple(cell)] - APPLE]) for cell in np.argwhere(cells >= APPLE)]
    y, x, worth = np.array([*prizes, (*other, taste[4] * NEAR)]).T
    scores = []
    for down, across in STEPS:
        v, u = here[0] + down, here[1] + across
        distance = np.abs(y - v) + np.abs(x - u)
        pull = (worth.clip(0) * discount**distance * ((y != here[0]) | (x != here[1]))).max()
        cost = (
            min(0, taste[cells[v, u] - APPLE]) if cells[v, u] >= APPLE and (down or across) else 0
        )
        cost += min(0, taste[4] * NEAR) * (max(abs(v - other[0]), abs(u - other[1])) == 1)
        scores.append(-9 if cells[v, u] == HEDGE else pull + cost)
    return np.array(scores)
