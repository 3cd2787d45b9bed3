"""Plain signs that agents have different tasks, which any rule can read."""

from collections.abc import Sequence

import numpy as np

from sonder_policies.tabular.experience import Experience

PASSED, ENDED = 1, 2
# Among more bare tables than this, some two would conflict by luck.
TABLES_COMPARED = 8
LITTLE = 0.25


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
    """From bare tables: which two each learned that the other's best move is worth little.

    Bad luck can do that to one of them, and seldom to both. Only tables that began at zero show
    what was tried.
    """
    compared = tables[:TABLES_COMPARED]
    peaks = [table.argmax() for table in compared]
    # Row i holds agent i's values for every agent's best move.
    values = np.array([table.ravel()[peaks] * (not table.all()) for table in compared])
    best = values.diagonal()
    scorns = (values != 0) & (values < LITTLE * best) & (best > 0)
    conflict = scorns & scorns.T
    # An agent with a task of its own conflicts with most others, and an unlucky one with few.
    is_apart = conflict.sum(axis=1) >= len(compared) / 2
    return np.pad(conflict & (is_apart | is_apart[:, None]), (0, len(tables) - len(compared)))
