"""The samples behind a summary.json. Its intervals are computed anew from each seed's values
whenever it is read, since those that format 1 holds may be impossible."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from sonder.runs.estimates import Estimate, Sample

VARIANCES = "episode_variances"

Samples = dict[str, Sample]


def samples_of(
    table: Mapping[str, Estimate],
    episodes: int = 0,
    variances: Mapping[str, Sequence[float | None]] | None = None,
    prefix: str = "",
) -> Samples:
    """With a `prefix`, names that users chose are not taken for Sonder's metrics."""
    return {
        name: Sample(prefix + name, value["per_seed"], episodes, (variances or {}).get(name, ()))
        for name, value in table.items()
    }


def metric_samples(summary: Mapping[str, Any], episodes: int) -> Samples:
    return samples_of(summary["metrics"], episodes, summary.get(VARIANCES))


def estimates_of(samples: Samples) -> dict[str, Estimate]:
    return {name: sample.estimate() for name, sample in samples.items()}


def with_fresh_intervals(summary: Mapping[str, Any], episodes: int) -> dict[str, Any]:
    return {**summary, "metrics": estimates_of(metric_samples(summary, episodes))}


def pooled(seeds: Iterable[tuple[Samples, int]]) -> Samples:
    """One table of these seeds, each given as its run's table and its place there."""
    chosen = list(seeds)
    first = {name: sample for table, _ in chosen for name, sample in table.items()}

    def column(name: str, field: str) -> list[float | None]:
        held = ((getattr(table.get(name), field, ()), place) for table, place in chosen)
        return [values[place] if values else None for values, place in held]

    samples = {
        name: Sample(
            like.metric, column(name, "per_seed"), like.episodes, column(name, "variances")
        )
        for name, like in first.items()
    }
    return {name: sample for name, sample in samples.items() if len(sample.values)}
