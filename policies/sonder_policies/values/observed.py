"""The table that a log shows: where each action that was tried led, and what it brought."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from sonder_envs.arrays import Array
from sonder_envs.logs.counting import BLANK
from sonder_envs.logs.moves import Moves
from sonder_envs.table_files import changes
from sonder_policies.values.causal_entropy import Table

# The rarer states beyond these are one state, "elsewhere", and have no reward of their own.
MOST_STATES, MOST_REWARDS = 2000, 500
MOST_PAIRS, MOST_HABITS = 20_000, 32
FEWEST_BLOCKS = 30
END = "the end"
# The priors of what is fitted and never stated, in nats.
HABIT_SPREAD, FREEDOM_SPREAD = 0.5, 1.0


class Observed(NamedTuple):
    """The table's last state and last pair are "elsewhere"."""

    table: Table
    names: list[str]
    """Of the first weights. Then come ending, having many actions, and each action's habit."""
    units: Array
    """[names]: the usual amount of each."""
    unseen: list[str]
    by_state: bool
    is_relative: bool
    """Whether adding one number to every reward would change nothing."""
    counts: Array
    """[pairs]"""
    pair: Array
    """[moves], as are the rest."""
    onward: Array
    """The next state in the table, or one past the last if the episode ended."""
    brought: sparse.csr_array
    """[moves, names]"""
    previous: Array
    block: Array
    """Its episode, or its part of a long one."""
    scored: Array
    """Whether it may test the model."""

    def spread(self, rewards: float, ending: float) -> Array:
        habits = self.table.features.shape[1] - len(self.names) - 2
        sizes = [rewards, ending, FREEDOM_SPREAD, HABIT_SPREAD]
        return np.repeat(sizes, [len(self.names), 1, 1, habits])


def observe(moves: Moves) -> Observed | None:
    """None if no move shows where it led."""
    previous = np.where(changes(moves.episode), BLANK, np.roll(moves.state, 1))
    shown = (moves.next_state != BLANK) | moves.terminated | moves.amounts.any(axis=1)
    # Moves that made a state common would seem to foretell it, so those are never held out.
    is_large = len(np.union1d(moves.state, moves.next_state)) > min(MOST_STATES, MOST_REWARDS)
    ranking = (_blocks(moves.episode) % 3 == 0) & is_large
    index = _commonest_states(moves.part(shown), ranking[shown])
    kept = shown & (index[moves.state] < (elsewhere := index[BLANK]))
    if not kept.any():
        return None
    moves, previous, ranking = moves.part(kept), previous[kept], ranking[kept]
    actions = moves.action.max() + 1
    pairs, pair, counts = np.unique(
        index[moves.state] * actions + moves.action, return_inverse=True, return_counts=True
    )
    state, counts = np.append(pairs // actions, elsewhere), np.append(counts, 0.0)
    onward = np.where(moves.terminated, elsewhere + 1, index[moves.next_state])
    names, brought, units, unseen = _events(moves) if moves.events else _arrivals(moves, ranking)

    # Elsewhere goes on as the log's average move does.
    rows = np.arange(len(pair))
    shares = np.append(1 / counts[pair], np.full(len(pair), 1 / len(pair)))
    places = np.append(pair, np.full(len(pair), len(pairs))), np.tile(rows, 2)
    mean = sparse.csr_array((shares, places))
    outcomes = mean @ sparse.csr_array(
        (np.ones(len(pair)), (rows, onward)), (len(pair), elsewhere + 2)
    )
    rewarded = (mean @ brought).toarray()
    used = np.unique(moves.action)
    used = used if len(used) <= MOST_HABITS else used[:0]
    habits = np.append(pairs % actions, BLANK)[:, None] == used
    features = [rewarded, outcomes[:, [-1]].toarray(), _freedom(state, counts), habits]
    table = Table(state, outcomes[:, :-1], np.column_stack(features))
    is_relative = not moves.events or (len(names) > 1 and _spans_a_constant(rewarded))
    block = _blocks(moves.episode)
    return Observed(
        table,
        names,
        units,
        unseen,
        not moves.events,
        is_relative,
        counts,
        pair,
        onward,
        brought,
        previous,
        block,
        ~ranking,
    )


def _commonest(states: Array, ranking: Array, most: int) -> Array:
    present, codes = np.unique(states, return_inverse=True)
    return present[np.argsort(-np.bincount(codes, ranking), kind="stable")[:most]]


def _commonest_states(moves: Moves, ranking: Array) -> Array:
    """Each state's index in the table. The last entry, for BLANK, is that of elsewhere."""
    size = len(moves.states) + 1
    options = np.bincount(np.unique(moves.action * size + moves.state) % size, minlength=size)
    order = _commonest(moves.state, ranking, MOST_STATES)
    order = order[options[order].cumsum() <= MOST_PAIRS]
    index = np.full(size, len(order))
    index[order] = np.arange(len(order))
    return index


def _events(moves: Moves) -> tuple[list[str], sparse.csr_array, Array, list[str]]:
    """What never happens, or always does, gives the agent nothing to choose."""
    names, varies = np.array(moves.events), np.ptp(moves.amounts, axis=0) > 0
    seen = moves.amounts[:, varies]
    units = np.sqrt((seen**2).sum(0) / np.count_nonzero(seen, axis=0)).clip(1e-100)
    return names[varies].tolist(), sparse.csr_array(seen / units), units, names[~varies].tolist()


def _arrivals(moves: Moves, ranking: Array) -> tuple[list[str], sparse.csr_array, Array, list[str]]:
    labels = [f"state {each}" if each.lstrip("-").isdecimal() else each for each in moves.states]
    labels.append(END)
    arrived = moves.next_state % len(labels)
    common = _commonest(arrived, ranking, MOST_REWARDS)
    rare = np.setdiff1d(np.append(moves.state, arrived), common)
    rows = np.arange(len(arrived))
    brought = sparse.csr_array((np.ones(len(rows)), (rows, arrived)))[:, common]
    return [labels[i] for i in common], brought, np.ones(len(common)), [labels[i] for i in rare]


def untried_share(state: Array, counts: Array) -> Array:
    """[states]: the chance that the next action there is a new one, by Good and Turing."""
    return np.bincount(state, counts <= 1) / np.bincount(state, counts).clip(1)


def _freedom(state: Array, counts: Array) -> Array:
    """The entropy lost where actions go untried, which an agent may or may not feel."""
    options = np.bincount(state)
    return (np.log(options / options.max()) * (1 - untried_share(state, counts)))[state]


def _spans_a_constant(features: Array) -> bool:
    return bool(np.allclose(features @ np.linalg.lstsq(features, np.ones(len(features)))[0], 1))


def _blocks(episode: Array) -> Array:
    rows, starts = np.arange(len(episode)), changes(episode)
    step = rows - np.maximum.accumulate(rows * starts)
    return (step % -(-len(rows) // FEWEST_BLOCKS) == 0).cumsum() - 1
