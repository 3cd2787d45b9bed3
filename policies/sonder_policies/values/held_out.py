"""How well a table's moves are predicted from other episodes than their own."""

import numpy as np

from sonder_envs.arrays import Array
from sonder_policies.values.causal_entropy import Table, fit_weights
from sonder_policies.values.observed import Observed

FOLDS = 3
STANDARD_ERRORS = 3.0


def surprises(
    seen: Observed, discount: float, spread: Array, slip: float, random: np.random.Generator
) -> dict[str, Array]:
    """Each predictor's nats for every move. All choose among the actions tried in that state."""
    table, first_habit = seen.table, len(seen.names) + 2
    habits = Table(table.state, table.transitions * 0, table.features[:, first_habit:])
    # How many actions a state shows depends on the held-out moves that led there.
    spread = np.where(np.arange(len(spread)) == first_habit - 1, 1e-6, spread)
    fold = random.permutation(seen.block[-1] + 1)[seen.block] % FOLDS
    state = table.state[seen.pair]
    chance = 1 / table.options[state]
    names = ("model", "chance", "habit", "last_state", "last_two_states")
    nats = {name: -np.log(chance) for name in names}
    for held in (fold == each for each in range(FOLDS)):
        counts = np.bincount(seen.pair[~held], minlength=len(table.state)).astype(float)
        model = fit_weights(table, counts, discount, spread, slip)
        nats["model"][held] = -np.log(model.chance[seen.pair[held]])
        if habits.features.size:
            habit = fit_weights(habits, counts, 0.0, spread[first_habit:])
            nats["habit"][held] = -np.log(habit.chance[seen.pair[held]])
        one = _counted(state, seen.pair, ~held, chance, table.options[state] / 2)
        before = (seen.previous + 1) * len(table.state)
        two = _counted(before + state, before + seen.pair, ~held, one, table.options[state])
        nats["last_state"][held] = -np.log(one[held])
        nats["last_two_states"][held] = -np.log(two[held])
    return nats


def beats(model: Array, rival: Array, block: Array) -> bool:
    """Moves of one block are not independent, so the error is that between blocks."""
    gain = rival - model
    error = np.sqrt((np.bincount(block, gain - gain.mean()) ** 2).sum())
    return bool(gain.sum() > STANDARD_ERRORS * max(error, 1.0))


def _counted(context: Array, move: Array, known: Array, prior: Array, strength: Array) -> Array:
    """Each move's share of its context among the `known`, drawn toward `prior`."""

    def tally(keys: Array) -> Array:
        codes = np.unique(keys, return_inverse=True)[1]
        return np.bincount(codes, known)[codes]

    return (tally(move) + strength * prior) / (tally(context) + strength)
