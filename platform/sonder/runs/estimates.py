"""Figures over seeds, with 95% intervals that hold only possible values."""

import math
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypedDict

import numpy as np

from sonder_envs.arrays import Array
from sonder_envs.errors import RunError

UPPER, LOWER = 0.975, 0.025
# Each episode, or each test trial, counts as 0 or 1.
RATES = ("win", "door", "harm", "finished", "alone_finished")
NEVER_NEGATIVE = ("rounds", "pellets", "cleaned", "test_steps", "optimal_steps", "excess_steps")
SHARES = (*RATES, "imagined_status")
# Each episode has a figure from 0 to 1.
FRACTIONS = ("equality", "own_share")


class Estimate(TypedDict):
    """A mean over seeds with its 95% interval; the bounds are None for one seed.

    A seed that has no value, such as one that never saw an event, is None in `per_seed`.
    """

    mean: float
    low: float | None
    high: float | None
    per_seed: list[float | None]


@dataclass(frozen=True)
class Sample:
    """Each seed's mean of `metric`, over `episodes` episodes that have these `variances`."""

    metric: str
    per_seed: Sequence[float | None]
    episodes: int = 0
    variances: Sequence[float | None] = ()

    def __post_init__(self) -> None:
        if broken := np.count_nonzero(~np.isfinite(self.values)):
            raise RunError(
                f"{self.metric or 'a figure'} is not finite in {broken} of {len(self.per_seed)} "
                "seeds, so it has no mean"
            )

    @property
    def values(self) -> Array:
        return np.array([value for value in self.per_seed if value is not None], float)

    def estimate(self) -> Estimate:
        """A rate has Korn and Graubard's interval, and any other metric Student's. Seeds can agree
        by luck, so neither is narrower than the episodes alone allow."""
        mean, spans = float(self.values.mean()), []
        if len(self.values) > 1:
            spans = [self._rate_span() if self._is_rate else student(self.values), self.noise()]
        return _spanning(mean, spans, value_range(self.metric), self.per_seed)

    def noise(self) -> tuple[float, float]:
        """The interval if every seed had learned the same, so that only the episodes vary."""
        mean, seeds = float(self.values.mean()), len(self.values)
        if self._is_rate:
            return _clopper_pearson(mean, seeds * self.episodes)
        known = [variance for variance in self.variances if variance is not None]
        if not known:
            return mean, mean
        error = math.sqrt(np.mean(known) / (seeds * self.episodes))
        half = _t(len(known) * (self.episodes - 1)) * error
        return mean - half, mean + half

    @property
    def _is_rate(self) -> bool:
        return self.metric in SHARES and self.episodes > 0

    def _rate_span(self) -> tuple[float, float]:
        """The binomial interval of as many episodes as would vary like these seeds."""
        mean, seeds = float(self.values.mean()), len(self.values)
        spread, episodes = self.values.var(ddof=1) / seeds, float(seeds * self.episodes)
        if spread > 0:
            for_few_seeds = (_t(episodes - 1) / _t(seeds - 1)) ** 2
            episodes = min(episodes, for_few_seeds * mean * (1 - mean) / spread)
        return _clopper_pearson(mean, episodes)


def estimate(per_seed: Iterable[float | None], metric: str = "", episodes: int = 0) -> Estimate:
    return Sample(metric, list(per_seed), episodes).estimate()


def difference(ours: Sample, theirs: Sample, paired: bool) -> Estimate:
    """Student's interval over each seed's difference if `paired`, and otherwise Welch's. It is no
    narrower than the episodes alone allow, whose noises are combined by Newcombe's rule."""
    means = float(ours.values.mean()), float(theirs.values.mean())
    mean, spans = means[0] - means[1], []
    per_seed: list[float | None] = []
    if paired and None not in (*ours.per_seed, *theirs.per_seed):
        per_seed = (ours.values - theirs.values).tolist()
    if min(len(ours.values), len(theirs.values)) > 1:
        (our_low, our_high), (their_low, their_high) = ours.noise(), theirs.noise()
        below = math.hypot(means[0] - our_low, their_high - means[1])
        above = math.hypot(our_high - means[0], means[1] - their_low)
        seeds = student(np.array(per_seed)) if per_seed else _welch(ours.values, theirs.values)
        spans = [seeds, (mean - below, mean + above)]
    least, most = value_range(ours.metric)
    return _spanning(mean, spans, (least - most, most - least), per_seed)


def ratio_of_means(above: Array, below: Array) -> Estimate:
    """With Fieller's interval over paired seeds, which has no bounds if `below` may be zero."""
    top, bottom, spans = float(above.mean()), float(below.mean()), []
    ratio = top / bottom
    if (seeds := len(above)) > 1:
        # As an offset from the ratio, so that nothing cancels when the two rise and fall together.
        spread = np.cov(above - ratio * below, below) * _t(seeds - 1) ** 2 / seeds
        if (room := bottom**2 - spread[1, 1]) > 0:
            root = math.sqrt(spread[0, 1] ** 2 + room * spread[0, 0])
            spans = [(ratio - (spread[0, 1] + root) / room, ratio - (spread[0, 1] - root) / room)]
    return _spanning(ratio, spans, (0, math.inf), [])


def student(values: Array) -> tuple[Array, Array]:
    """Student's interval for the mean over the last axis."""
    mean, seeds = values.mean(-1), values.shape[-1]
    half = _t(seeds - 1) * values.std(-1, ddof=1) / math.sqrt(seeds)
    return mean - half, mean + half


def value_range(metric: str) -> tuple[float, float]:
    if metric in (*SHARES, *FRACTIONS):
        return 0, 1
    kind = metric.removeprefix("alone_").partition("/")[0]
    return 0 if kind in NEVER_NEGATIVE else -math.inf, math.inf


def format_estimate(value: Estimate | None, digits: int = 2, sign: str = "") -> str:
    """`9.8 ± 0.1`, or `0.98 (0.95 to 0.99)` if the interval is lopsided, or one seed's mean."""
    if value is None:
        return ""
    mean, low, high = value["mean"], value["low"], value["high"]
    number = f"{sign}z.{digits}f"
    text = f"{mean:{number}}"
    if low is not None and high is not None:
        if math.isclose(mean - low, high - mean, rel_tol=1e-6, abs_tol=1e-12):
            text += f" ± {high - mean:.{digits}f}"
        else:
            text += f" ({low:{number}} to {high:{number}})"
    if missing := value["per_seed"].count(None):
        text += f" [{len(value['per_seed']) - missing} of {len(value['per_seed'])} seeds]"
    return text


def digits_for(values: Iterable[float]) -> int:
    """The decimals that show the largest of these values to three figures."""
    largest = max(map(abs, values), default=0) or 1
    return int(np.clip(2 - np.floor(np.log10(largest)), 0, 8))


def _spanning(
    mean: float,
    spans: Sequence[Any],
    possible: tuple[float, float],
    per_seed: Sequence[float | None],
) -> Estimate:
    low = high = None
    if spans:
        # Luck can put a mean of excess steps under zero, and the interval must still hold it.
        least = possible[0] if mean >= possible[0] else -math.inf
        low, high = np.clip([np.min(spans), np.max(spans)], least, possible[1]).tolist()
    listed = [None if value is None else float(value) for value in per_seed]
    return Estimate(mean=mean, low=low, high=high, per_seed=listed)


def _t(freedom: float) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(freedom, UPPER))


def _clopper_pearson(rate: float, trials: float) -> tuple[float, float]:
    """SciPy's `binomtest` takes whole counts only."""
    from scipy.special import betaincinv

    hits, misses = rate * trials, (1 - rate) * trials
    return (
        float(betaincinv(hits, misses + 1, LOWER)) if hits > 0 else 0.0,
        float(betaincinv(hits + 1, misses, UPPER)) if misses > 0 else 1.0,
    )


def _welch(ours: Array, theirs: Array) -> tuple[float, float]:
    from scipy.stats import ttest_ind

    # SciPy warns of seeds that agree exactly, as rates often do.
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return ttest_ind(ours, theirs, equal_var=False).confidence_interval(UPPER - LOWER)
