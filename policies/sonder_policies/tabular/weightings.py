"""Weightings: agent i's new row is the sum over j of W[i, j] * Q[j].

Each takes `expertness` (agents, rows) and `tables` (agents, rows, columns), and returns every
agent's new rows, or one set of rows for all. None forms W, which would grow with the square of
the number of agents; `weight_matrix` recovers it.
"""

from collections.abc import Callable

import numpy as np

from sonder_envs.plugins import load_callable

Weighting = Callable[[np.ndarray, np.ndarray], np.ndarray]


def keep_own(expertness: np.ndarray, tables: np.ndarray) -> np.ndarray:
    return tables


def average(expertness: np.ndarray, tables: np.ndarray) -> np.ndarray:
    return tables.mean(axis=0)


def learn_from_all(expertness: np.ndarray, tables: np.ndarray) -> np.ndarray:
    """W[i, j] = e_j / sum of e. Where nobody has any expertness, each keeps its own row."""
    # A signed measure is shifted, since a negative weight would turn a table upside down.
    shifted = expertness - np.minimum(expertness.min(axis=0), 0)
    total = shifted.sum(axis=0)
    weights = shifted / np.where(total > 0, total, 1)
    return np.where(total[:, None] > 0, (weights[..., None] * tables).sum(axis=0), tables)


def most_expert(expertness: np.ndarray, tables: np.ndarray) -> np.ndarray:
    """W[i, j] = 1 for the most expert j. Agents tied at the top keep their own rows."""
    top = (expertness == expertness.max(axis=0))[..., None]
    return np.where(top, tables, (top * tables).sum(axis=0) / top.sum(axis=0))


def learn_from_experts(expertness: np.ndarray, tables: np.ndarray) -> np.ndarray:
    """W[i, j] = (e_j - e_i) / sum of (e_k - e_i), where j and k are more expert than i.

    Going down the ranking, one step of size `gap` adds `gap` to the lead of everyone above, so
    both sums are carried from one agent to the next.
    """
    rows = np.arange(expertness.shape[1])
    ranking = np.argsort(-expertness, axis=0, kind="stable")
    ranked = expertness[ranking, rows]
    # Weights do not depend on scale, and long-faded expertness would underflow in the products.
    spread = ranked[0] - ranked[-1]
    gaps = -np.diff(ranked, axis=0) / np.where(spread > 0, spread, 1)
    merged = tables.copy()
    above = np.zeros(tables.shape[1:])
    weighted = np.zeros(tables.shape[1:])
    leads = np.zeros(len(rows))
    for rank, gap in enumerate(gaps, start=1):
        above += tables[ranking[rank - 1], rows]
        weighted += gap[:, None] * above
        leads += gap * rank
        behind = np.flatnonzero(leads > 0)
        merged[ranking[rank, behind], behind] = weighted[behind] / leads[behind, None]
    return merged


BUILT_IN: dict[str, Weighting] = {
    "none": keep_own,
    "average": average,
    "learn-from-all": learn_from_all,
    "learn-from-experts": learn_from_experts,
    "most-expert": most_expert,
    "discounted-experts": learn_from_experts,
    # The same weights, with visits for expertness and a row for each state and action.
    "visits": learn_from_all,
}


def weighting_named(name: str) -> Weighting:
    return BUILT_IN.get(name) or load_callable(name)


def weight_matrix(weighting: Weighting, expertness: np.ndarray) -> np.ndarray:
    """W for one zone, from each agent's expertness in it: (agents, agents)."""
    identity = np.eye(len(expertness))[:, None, :]
    return np.broadcast_to(weighting(expertness[:, None], identity), identity.shape)[:, 0]
