"""Counting over columns of whole numbers."""

import numpy as np

from sonder_envs.arrays import Array

BLANK = -1
# The nats by which one reading of a log must beat another.
CLEARLY = 20.0
WEIGHTS = (0.01, 0.1, 0.5, 2, 8, 32, 256, 4096, 1e9)


def numbered(first: Array, *more: Array) -> Array:
    """A code for each distinct row of the columns, from 0 in the order of first appearance."""
    import pandas

    codes = pandas.factorize(first, use_na_sentinel=False)[0]
    for column in more:
        own, distinct = pandas.factorize(column, use_na_sentinel=False)
        codes = pandas.factorize(codes * len(distinct) + own)[0]
    return codes


def count(*columns: Array) -> int:
    """Of their distinct rows."""
    return int(numbered(*columns).max(initial=-1)) + 1


def firsts_of(codes: Array) -> Array:
    """The first row with each of the codes that `numbered` gave."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))


def successors(group: Array) -> Array:
    """Each row's next in its group, or BLANK."""
    rows, after = np.argsort(group, kind="stable"), np.full(len(group), BLANK)
    after[rows[:-1]] = np.where(group[rows[1:]] == group[rows[:-1]], rows[1:], BLANK)
    return after


def surprise(context: Array, outcome: Array, choices: int) -> float:
    """The nats that it takes to learn the outcomes one by one, each from those in its context.

    This is the evidence of a Dirichlet prior, at its best weight, so that finer contexts gain
    nothing by chance.
    """

    def rising(start: float, counts: Array) -> float:
        logs = np.log(start + np.arange(counts.max(initial=0))).cumsum()
        return float(logs[counts - 1].sum())

    alone, together = np.bincount(numbered(context)), np.bincount(numbered(context, outcome))
    return min(rising(weight, alone) - rising(weight / choices, together) for weight in WEIGHTS)
