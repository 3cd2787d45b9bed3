"""Three makes of agent that act on a hidden taste. Each slips 5% to 30% of the time."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sonder.experiments.inference_study.field import (
    APPLE,
    EVENTS,
    HEDGE,
    MUD,
    NEAR,
    SIDE,
    STEPS,
    Cell,
    Field,
)
from sonder_envs.arrays import Array
from sonder_envs.jit import jit
from sonder_envs.opening import open_seat
from sonder_envs.rollout import Rollout
from sonder_envs.vector_env import Turn
from sonder_policies.actors.controls import NO_MEMORY
from sonder_policies.collection.collector import Collector
from sonder_policies.problem import Problem
from sonder_policies.settings import TrainingSettings
from sonder_policies.training import train
from sonder_policies.values.decisions import WATCHED_WORLDS

DQN_ROUNDS, DEPTH = 50_000, 4


class Slipping:
    memory = NO_MEMORY

    def __init__(self, choose: Callable[[Turn], Array], random: np.random.Generator) -> None:
        self.choose, self.random, self.slip = choose, random, random.uniform(0.05, 0.3)

    def act(self, turn: Turn) -> Array:
        slips = self.random.random(len(turn.worlds)) < self.slip
        return np.where(slips, self.random.integers(len(STEPS), size=len(slips)), self.choose(turn))


def opened(world: str, taste: Sequence[float] = (0,) * len(EVENTS)) -> Problem:
    source, _ = open_seat(Field, "it", {"env_arguments": {"world": world, "taste": list(taste)}})
    return Problem(name=source.name, recipe=source.recipe)


def play(
    problem: Problem,
    make: str,
    taste: Array,
    decisions: int,
    rounds: int,
    random: np.random.Generator,
) -> Rollout:
    """So many decisions of one agent, in a world that pays nobody. A DQN first trains in one that
    pays it, for DQN_ROUNDS or else for `rounds`, if those are fewer."""
    discount, seed = random.uniform(0.7, 0.92), int(random.integers(2**31))

    def on_the_whole_map(turn: Turn) -> Array:
        env: Any = collector.env
        fields = [env.local_env(each) for each in turn.worlds]
        rule: Any = {"planners": plan, "heuristics": rule_of_thumb}[make]
        q = np.array([rule(each.map, *each.places.values(), taste, discount) for each in fields])
        return (q + 1e-6 * random.random(q.shape)).argmax(-1)

    choose: Callable[[Turn], Array] = on_the_whole_map
    if make == "DQNs":
        settings = TrainingSettings.model_validate(
            {"method": "selfish", "discount": discount, "seed": seed, "device": "cpu"}
            | {"rounds": min(DQN_ROUNDS, rounds), "worlds": 16, "replays": 12.0}
            | {"hidden": 64, "target_every": 512}
        )
        assert problem.recipe is not None
        paying = opened(problem.recipe.arguments["world"], taste.tolist())
        choose = train(paying, settings).learner.actor(WATCHED_WORLDS).act
    collector = Collector(problem, seed + np.arange(WATCHED_WORLDS), {0: Slipping(choose, random)})
    return collector.play(decisions // WATCHED_WORLDS, moves=True)


@jit()
def plan(cells: Array, here: Cell, other: Cell, taste: Array, discount: float) -> Array:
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


def rule_of_thumb(cells: Array, here: Cell, other: Cell, taste: Array, discount: float) -> Array:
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
