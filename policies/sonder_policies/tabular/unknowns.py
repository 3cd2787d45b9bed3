"""What a `trusted` table says where its model knows nothing, or may be wrong.

An agent whose plan fails must unlearn it, a step's cost at a time, before it tries anything else.
"""

import numpy as np

from sonder_policies.tabular.forgetting import AJAR
from sonder_policies.tabular.planning import Model, leading_to

# Untried actions are worth this share of the least value that a plan promises.
FLOOR = 0.9
GUESSED = 1e-300
"""The values of a state in which the agent's trials are only guessed to end. They are as good as
0, and an agent that finds itself going on from there knows that its table is wrong."""


def with_floor(model: Model, tables: np.ndarray, endings: np.ndarray) -> np.ndarray:
    """Raises what is unknown from 0 to just under the plan, which changes no best action.

    The agent then explores soon after a route fails. Where it can reach no prize, no ending and
    nothing untried, a way must have opened that the model does not know, so it starts afresh.
    `tables` solve the model's runs, and `endings` are the states that keep their 0: (runs, states).
    """
    best = tables.max(axis=2)
    planned = _reaches(model, best > 0)
    untried = ~(model.tried | model.masked).all(axis=1)
    stuck = ~planned & ~_reaches(model, (model.ends | untried).reshape(best.shape))
    has_plan = planned.any(axis=1, keepdims=True)
    least = np.where(has_plan, best.min(axis=1, keepdims=True, initial=np.inf, where=planned), 0)
    floor = FLOOR * np.maximum(least, 0)[..., None]
    unknown = (~model.tried.reshape(tables.shape) | ~planned[..., None]) & ~endings[..., None]
    return np.where((stuck & has_plan)[..., None], floor, tables + floor * unknown)


def with_guesses(table: np.ndarray, states: np.ndarray) -> np.ndarray:
    if len(states):
        table = table.copy()
        table[states] = GUESSED
    return table


def _reaches(model: Model, targets: np.ndarray) -> np.ndarray:
    """What is left of a way that has shut does not count."""
    found = np.zeros(targets.size, bool)
    found[leading_to(model, targets.ravel(), 2 * AJAR)] = True
    return found.reshape(targets.shape)
