"""Maximum causal entropy IRL on a sparse table (Ziebart, 2010), by Fisher scoring.

A pair is a state with an action that was tried in it. Pairs are sorted by state.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import cho_factor, cho_solve
from scipy.sparse.linalg import SuperLU, splu

from sonder_envs.arrays import Array

MOST_STEPS, MOST_HALVINGS, MOST_BACKUPS = 15, 12, 200
LEAST_SLIP = 1e-12
VALUE_TOLERANCE, NATS_TOLERANCE = 1e-6, 0.05


class Table:
    def __init__(self, state: Array, transitions: sparse.csr_array, features: Array) -> None:
        """`state` [pairs] holds every state, and `features` is [pairs, weights].

        A row of `transitions` [pairs, states] falls short of 1 by the chance of ending.
        """
        self.state, self.transitions, self.features = state, transitions, features
        self.options = np.bincount(state)
        self.firsts = self.options.cumsum() - self.options
        size, outcomes = len(self.options), transitions.tocoo()
        self._from, self._chance = outcomes.row, outcomes.data
        # The matrix I - discount * policy * transitions keeps one pattern for every policy.
        cells = outcomes.col.astype(np.int64) * size + state[outcomes.row]
        cells, self._cell = np.unique(
            np.append(cells, np.arange(size) * (size + 1)), return_inverse=True
        )
        pointers = np.searchsorted(cells, np.arange(size + 1) * size)
        self._flow = sparse.csc_array((np.ones(len(cells)), cells % size, pointers), (size, size))
        self._adder = sparse.csr_array((np.ones(len(state)), (state, np.arange(len(state)))))

    def total(self, amounts: Array) -> Array:
        """[pairs, ...] -> [states, ...]"""
        return self._adder @ amounts

    def flow(self, policy: Array, discount: float) -> SuperLU:
        """Solves for a policy's values, given each state's mean reward."""
        entries = -discount * policy[self._from] * self._chance
        self._flow.data = np.bincount(self._cell, np.append(entries, np.ones(len(self.options))))
        return splu(self._flow, permc_spec="MMD_AT_PLUS_A")


class Plan(NamedTuple):
    values: Array
    log_policy: Array
    flow: SuperLU


class Fit(NamedTuple):
    weights: Array
    plan: Plan
    chance: Array
    """[pairs]: p(a) = (1 - slip) * policy + slip / actions."""
    meant: Array
    """[pairs]: the share of that which is no slip."""
    slopes: Array
    """[pairs, weights]: of the log of each pair's chance."""
    information: Array
    """Fisher's, [weights, weights]."""


def soft_plan(table: Table, reward: Array, discount: float, near: Plan | None = None) -> Plan:
    """V = log mean exp Q, by Newton's method. With the mean, no reward gives a random agent."""
    values, flow = (near.values, near.flow) if near else (np.zeros(len(table.options)), None)
    last = np.inf
    for _ in range(MOST_BACKUPS):
        q = reward + discount * (table.transitions @ values)
        top = np.maximum.reduceat(q, table.firsts)
        total = top + np.log(np.add.reduceat(np.exp(q - top[table.state]), table.firsts))
        log_policy, error = q - total[table.state], total - np.log(table.options) - values
        size = np.abs(error).max()
        # A factorisation costs many solves, so an older one serves while it halves the error.
        if flow is None or size > last / 2 or size < VALUE_TOLERANCE:
            flow = table.flow(np.exp(log_policy), discount)
        if size < VALUE_TOLERANCE:
            break
        values, last = values + flow.solve(error), size
    assert flow is not None
    return Plan(values, log_policy, flow)


def policy_slopes(table: Table, plan: Plan, discount: float) -> Array:
    values = plan.flow.solve(table.total(np.exp(plan.log_policy)[:, None] * table.features))
    return table.features + discount * (table.transitions @ values) - values[table.state]


def expected_counts(table: Table, chance: Array, counts: Array) -> Array:
    return table.total(counts)[table.state] * chance


def solve(matrix: Array, right: Array) -> Array:
    return cho_solve(cho_factor(matrix, check_finite=False), right, check_finite=False)


def fit_weights(
    table: Table,
    counts: Array,
    discount: float,
    spread: Array,
    slip: float = 0.0,
    start: Array | None = None,
) -> Fit:
    """The likeliest weights, given each pair's `counts` and a normal prior of that `spread`."""

    slipped = max(slip, LEAST_SLIP) / table.options[table.state]

    def chance_in(plan: Plan) -> Array:
        return (1 - slip) * np.exp(plan.log_policy) + slipped

    def score(weights: Array, plan: Plan) -> float:
        return counts @ np.log(chance_in(plan)) - ((weights / spread) ** 2).sum() / 2

    weights = np.zeros(len(spread)) if start is None else start
    plan = soft_plan(table, table.features @ weights, discount)
    for left in range(MOST_STEPS, -1, -1):
        chance = chance_in(plan)
        meant = 1 - slipped / chance
        slopes = meant[:, None] * policy_slopes(table, plan, discount)
        scaled = slopes * np.sqrt(expected_counts(table, chance, counts))[:, None]
        information, gradient = scaled.T @ scaled, counts @ slopes - weights / spread**2
        step = solve(information + np.diag(spread**-2.0), gradient)
        if not left or gradient @ step < 2 * NATS_TOLERANCE:
            break
        for _ in range(MOST_HALVINGS):
            tried = soft_plan(table, table.features @ (weights + step), discount, plan)
            if score(weights + step, tried) > score(weights, plan):
                weights, plan = weights + step, tried
                break
            step /= 2
        else:
            break
    return Fit(weights, plan, chance, meant, slopes, information)


def pull_of_pairs(table: Table, fit: Fit, counts: Array, discount: float) -> Array:
    """[pairs, weights]: how an error in one pair's reward would shift the likelihood's gradient."""
    policy = np.exp(fit.plan.log_policy)[:, None]
    direct = (expected_counts(table, fit.chance, counts) * fit.meant)[:, None] * fit.slopes
    direct -= policy * table.total(direct)[table.state]
    onward = fit.plan.flow.solve(table.transitions.T @ direct, trans="T")
    return direct + discount * policy * onward[table.state]
