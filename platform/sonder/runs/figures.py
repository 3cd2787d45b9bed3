"""Figures over seeds, with their 95% intervals."""

from collections.abc import Iterable
from typing import TypedDict

import numpy as np


class Figure(TypedDict):
    """A mean over seeds with Student's 95% interval; the bounds are None for one seed.

    A seed that has no value is None in `per_seed`, and left out of the rest.
    """

    mean: float
    low: float | None
    high: float | None
    per_seed: list[float | None]


def figure(per_seed: Iterable[float | None]) -> Figure:
    from scipy.special import stdtrit

    values = np.array(list(per_seed), dtype=float)
    known = values[~np.isnan(values)]
    mean, low, high = float(known.mean()), None, None
    if len(known) > 1:
        half = float(stdtrit(len(known) - 1, 0.975) * known.std(ddof=1) / np.sqrt(len(known)))
        low, high = mean - half, mean + half
    listed = [None if np.isnan(value) else float(value) for value in values]
    return Figure(mean=mean, low=low, high=high, per_seed=listed)


def format_figure(value: Figure, digits: int = 2) -> str:
    """For example `0.98 ± 0.01`, or the mean alone for one seed."""
    mean = f"{value['mean']:z.{digits}f}"
    if value["high"] is None:
        return mean
    return f"{mean} ± {value['high'] - value['mean']:.{digits}f}"


def digits_for(values: Iterable[float]) -> int:
    """The decimals that show the largest of these values to three figures."""
    largest = max(map(abs, values), default=0) or 1
    return int(np.clip(2 - np.floor(np.log10(largest)), 0, 8))
