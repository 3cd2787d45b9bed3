"""The rules of a move, shared by the learning kernel and the environments."""

from typing import NamedTuple

import numpy as np

from sonder_envs.jit import jit

DIRECTIONS = 4
BUMPED = DIRECTIONS
OUTCOMES = DIRECTIONS + 1
"""A move's outcome is the direction in which the agent went, or BUMPED."""


class Rules(NamedTuple):
    neighbours: np.ndarray
    is_goal: np.ndarray
    slip: float
    max_steps: int
    goal_reward: float
    step_reward: float
    bump_reward: float


@jit(inline="always")
def move(
    rules: Rules, blocked_from: np.ndarray, trial: int, state: int, action: int, luck: float
) -> int:
    """The outcome of an action. `luck` is uniform in [0, 1), and decides a slip to either side."""
    quarter_turns = 3 * (luck < rules.slip) - 2 * (luck < rules.slip / 2)
    direction = (action + quarter_turns) % DIRECTIONS
    target = rules.neighbours[state, direction]
    # With `or`, Numba would count references to the arrays at every step.
    bumped = (target == state) | (blocked_from[target] <= trial)
    return BUMPED if bumped else direction


@jit(inline="always")
def arrive(rules: Rules, state: int, outcome: int) -> tuple[int, float, bool]:
    """What the agent observes after an outcome: its state, its reward, and whether it is done."""
    if outcome == BUMPED:
        return state, rules.bump_reward, False
    target = rules.neighbours[state, outcome]
    if rules.is_goal[target]:
        return target, rules.goal_reward, True
    return target, rules.step_reward, False
