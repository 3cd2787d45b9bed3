"""Plain signs that agents have different tasks, which any rule can read."""

from collections.abc import Sequence

import numpy as np

from sonder_policies.tabular.experience import Experience

PASSED, ENDED = 1, 2
# Bare tables are compared among this many agents, and over at least this many states.
TABLES_COMPARED = 16
LEAST_OVERLAP = 8
OPPOSED = -0.6


def arrivals(experience: Experience) -> np.ndarray:
    """For each state, as bits: whether a trial went on after arriving, and whether one ended."""
    marks = np.zeros(experience.shape[:-1], np.uint8)
    seen = experience.count > 0
    marks.ravel()[experience.next_state[seen & ~experience.terminated]] = PASSED
    marks.ravel()[experience.next_state[seen & experience.terminated]] |= ENDED
    return marks


def endings_conflict(marks: np.ndarray) -> np.ndarray:
    """From (agents, states) of `arrivals`: whose trials end where whose go on, (agents, agents).

    An agent that saw both in one state has endings that depend on more than the state, or that
    moved. Neither its endings nor that state prove anything.
    """
    marks = marks[:, (marks >= ENDED).any(axis=0)]
    both = marks == PASSED + ENDED
    ended = (marks == ENDED) & ~both.any(axis=0) & ~both.any(axis=1, keepdims=True)
    conflict = ended.astype(np.float32) @ (marks == PASSED).astype(np.float32).T > 0
    return conflict | conflict.T


def values_conflict(tables: Sequence[np.ndarray]) -> np.ndarray:
    """From bare tables: whose values rise where whose fall, over most of what both have learned."""
    values = [table.max(axis=1) for table in tables[:TABLES_COMPARED]]
    conflict = np.zeros((len(tables),) * 2, bool)
    for one, ours in enumerate(values):
        for other, theirs in enumerate(values[:one]):
            both = (ours > 0) & (theirs > 0)
            if both.sum() >= max(LEAST_OVERLAP, min((ours > 0).sum(), (theirs > 0).sum()) / 2):
                spread = np.cov(ours[both], theirs[both])
                is_opposed = spread[0, 1] < OPPOSED * np.sqrt(spread[0, 0] * spread[1, 1])
                conflict[one, other] = is_opposed and ours.argmax() != theirs.argmax()
    return conflict | conflict.T
