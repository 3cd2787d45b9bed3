"""Estimates as the cells of a table. The terminal and every page take their digits from here."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from sonder.runs.estimates import SHARES, Estimate, digits_for, format_estimate
from sonder.runs.metrics import better, event_note, metric_note
from sonder.runs.rewards import format_reward
from sonder.tables import Cell, Table

# An interval may add this many decimals to a column, so as not to read "± 0.0".
FOR_AN_INTERVAL = 2


def decimals(values: Iterable[Estimate | None], metric: str = "") -> int:
    """Three for a rate. Otherwise three figures of the largest, and one of the widest interval."""
    if metric in SHARES:
        return 3
    known = [value for value in values if value]
    largest = max((abs(value["mean"]) for value in known), default=0)
    digits = max(digits_for([largest]), int(largest < 1000))
    widest = max(((value["high"] or 0) - (value["low"] or 0) for value in known), default=0)
    needed = digits_for([widest / 2]) - 2 if widest else 0
    return max(digits, min(needed, digits + FOR_AN_INTERVAL))


def figure(value: Any, digits: int, sign: str = "") -> Cell:
    """A figure that is known not to be zero never reads as zero. A reward shows its basis."""
    if not value:
        return Cell("")
    if value.get("basis") == "unknown":
        return Cell(format_reward(value, digits), {"mean": None, "basis": "unknown"})
    is_signed = value["low"] is None or value["low"] > 0 or value["high"] < 0
    if is_signed and abs(value["mean"]) > 1e-8 and not round(value["mean"], digits):
        digits = digits_for([value["mean"]]) - 1
    text = (
        format_reward(value, digits) if "basis" in value else format_estimate(value, digits, sign)
    )
    return Cell(text, value)


def column(values: Sequence[Estimate | None], metric: str = "", sign: str = "") -> list[Cell]:
    digits = decimals(values, metric)
    return [figure(value, digits, sign) for value in values]


def mark_best(cells: Sequence[Cell], metric: str) -> list[int]:
    """Marks those with the best mean, unless all are equal, and returns their places."""
    means = {place: cell.value["mean"] for place, cell in enumerate(cells) if cell.value}
    scores = {place: better(metric) * mean for place, mean in means.items() if mean is not None}
    top = max(scores.values(), default=0)
    best = [place for place, score in scores.items() if score == top]
    best = best if len(best) < len(scores) else []
    for place in best:
        cells[place].mark = "best"
    return best


def results_table(
    rows: Mapping[str, Mapping[str, Estimate]],
    metrics: Sequence[str],
    heading: str = "Run",
    title: str = "",
) -> Table:
    """A row for each label and a column for each metric, with the best of each marked."""
    columns = [column([row.get(name) for row in rows.values()], name) for name in metrics]
    marked = [mark_best(cells, name) for cells, name in zip(columns, metrics, strict=True)]
    note = " ".join(["Bold marks the best mean."] * any(marked) + [metric_note(metrics)]).strip()
    return Table([heading, *metrics], list(zip(rows, *columns, strict=True)), 1, title, note)


def rewards_table(
    inferred: Mapping[str, Mapping[str, Any]],
    known: Mapping[str, Mapping[str, float]],
    events: Sequence[str],
    title: str = "",
) -> Table:
    """A row for each event. Each column is a table of rewards, `inferred` or `known` exactly."""
    digits = decimals(
        each for table in inferred.values() for each in table.values() if each["basis"] != "unknown"
    )
    rows = [
        [
            event,
            *(figure(table.get(event), digits) for table in inferred.values()),
            *(table.get(event) for table in known.values()),
        ]
        for event in events
    ]
    return Table(["Event", *inferred, *known], rows, 1, title, event_note(events))
