"""A log's clocks, and whether its rows keep to them."""

import re
import warnings
from contextlib import suppress
from typing import Any

import numpy as np

from sonder_envs.arrays import Array
from sonder_envs.errors import InputError
from sonder_envs.logs.columns import is_absent
from sonder_envs.logs.counting import BLANK, CLEARLY, count, firsts_of, numbered, surprise
from sonder_envs.logs.order import Order
from sonder_envs.logs.roles import PART_THEM, key_of, option
from sonder_envs.logs.sheet import Column, Sheet
from sonder_envs.table_files import changes

COUNTERS = ("step", "timestep", "t")
DATE = re.compile(r"[0-9]{1,4}([-/.])[0-9]{1,2}\1[0-9]{1,4}(?![0-9])|([\w, -]+ )?[0-9]+:[0-9]{2}")
DURATION = re.compile(r"([0-9]+ days? )?[0-9]{1,2}:[0-9]{2}:[0-9]{2}(\.[0-9]+)?")
SAMPLE = 20_000

Clocks = dict[str, Array]
"""By the column's name, each row's time, or NaN."""


def clocks_in(sheet: Sheet, order: Order) -> Clocks:
    """The columns that have that role, and any other of dates or times that seldom recur."""
    layout, clocks = sheet.layout, {}
    named, is_said = layout.roles.get("clock", ()), "clock" in layout.said.columns
    for name in (*named, *(() if is_said else layout.unknown)):
        column = sheet.others[name]
        if (times := _times(column)) is None and name in named:
            times = column.numbers()[column.codes]
        if times is None or np.isnan(times).mean() > 0.5:
            if is_said:
                raise InputError(f"the clock {name} must hold numbers, dates or times")
        elif name in named or _ticks(column.codes, order):
            clocks[name] = times
    return clocks


def _ticks(codes: Array, order: Order) -> bool:
    """A date of birth or of a session does not, and may name the agent."""
    return count(order.stream, codes) > len(codes) / 4


def _times(column: Column) -> Array | None:
    """[rows], if it holds dates or times."""
    import pandas

    cells = column.cells
    if getattr(cells, "dtype", np.dtype(object)).kind in "Mm":
        return np.where(np.isnat(cells), np.nan, cells.astype(float))[column.codes]
    first = next((str(cell).strip() for cell in cells if not is_absent(cell)), "")
    readings: list[Any] = []
    with suppress(ValueError, TypeError, OverflowError), warnings.catch_warnings(action="ignore"):
        if DURATION.fullmatch(first):
            readings = [pandas.to_timedelta(list(map(str, cells)), errors="coerce")]
        elif DATE.match(first):
            forms = [{"format": "ISO8601"}] if first[4:5] == "-" else [{}, {"dayfirst": True}]
            readings = [pandas.to_datetime(cells, errors="coerce", utc=True, **f) for f in forms]
    times = [np.where(each.isna(), np.nan, each.asi8)[column.codes] for each in readings]
    # The day may come first or second. Rows that keep to either reading are in order.
    return min(times, key=lambda t: (np.isnan(t).sum(), (np.diff(t) < 0).sum()), default=None)


def steps_of(times: Array, order: Order) -> Array:
    """[rows]: the time to the episode's next row, or NaN."""
    return np.where(order.goes_on, times[order.following] - times, np.nan)


def is_timed(clocks: Clocks, order: Order) -> bool:
    """Whether some clock shows the order of nearly all rows."""
    return any((steps_of(t, order) > 0).sum() > 0.9 * order.goes_on.sum() for t in clocks.values())


def with_restarts(sheet: Sheet, order: Order, clocks: Clocks) -> Order:
    """With no column of episodes, a counter that starts again shows a time limit."""
    for name, times in clocks.items():
        if "episode" not in sheet.columns and key_of(name) in COUNTERS:
            falls = steps_of(times, order) < 0
            if falls.mean() < 0.4 and (times[order.following[falls]] == np.nanmin(times)).all():
                order = order.cut_after(falls)
    return order


def gain_by(key: Array, order: Order) -> float:
    """How many more nats the actions tell of the next row's state, once each labelled episode is
    sorted by `key`, than as it stands or reversed. It is about 0 where states never recur."""
    run = numbered(order.stream, order.label)
    rows = np.argsort(run, kind="stable")[:SAMPLE]

    def told(rows: Array) -> float:
        goes_on = ~changes(run[rows])[1:]
        now, then = rows[:-1][goes_on], rows[1:][goes_on]
        contexts = order.state[now], numbered(order.state[now], order.action[now])
        without, given = (surprise(each, order.state[then], len(order.states)) for each in contexts)
        return without - given

    return told(rows[np.lexsort((key[rows], run[rows]))]) - max(told(rows), told(rows[::-1]))


def _unsortable(order: Order, times: Array) -> Array:
    """[rows]: those to which the clock gives no place. Ties may stand in an unbroken episode."""
    same = numbered(run := numbered(order.stream, order.label), times)
    is_whole = count(run) == count(order.episode) and not (steps_of(times, order) < 0).any()
    return np.isnan(times) | ((np.bincount(same)[same] > 1) & (not is_whole))


def how_to_sort(sheet: Sheet, order: Order, clocks: Clocks) -> str | None:
    """For a message, if one of the clocks can, and has not been tried."""
    for name, times in () if "clock" in sheet.layout.said.columns else clocks.items():
        if not _unsortable(order, times).any() and gain_by(times, order) > -CLEARLY:
            return f"to have them sorted, give {option('clock', name)}"
    return None


def sorted_rows(sheet: Sheet, order: Order, name: str, times: Array) -> Array:
    """The rows in the order of the clock that the log's owner named."""
    sheet.fault(np.isnan(times), f"{name} is missing, so the rows cannot be sorted by it")
    sheet.fault(
        _unsortable(order, times),
        f"another move of this agent and episode has the same {name}, so the rows cannot be "
        "sorted by it; put them in the order of play",
    )
    if gain_by(times, order) < -CLEARLY:
        raise InputError(
            f"sorted by {name}, the actions would tell too little of what follows them; if it is "
            f"no clock, or one that restarts, give {option('ignore', name)} instead"
        )
    run = numbered(order.env, order.label)
    first, _, is_apart = _spans(run, times, np.zeros(run.max() + 1, int))
    return np.lexsort((times, order.env, order.label, first[run] * is_apart))


def _spans(run: Array, times: Array, stream: Array) -> tuple[Array, Array, bool]:
    """Each run's first and last time, and whether a stream's runs keep clear of one another."""
    first, last = np.full(len(stream), np.inf), np.full(len(stream), -np.inf)
    np.fmin.at(first, run, times)
    np.fmax.at(last, run, times)
    ranks = np.lexsort((last, first, stream))
    overlaps = (first[ranks[1:]] < last[ranks[:-1]]) & (stream[ranks[1:]] == stream[ranks[:-1]])
    return first, last, not overlaps.any()


def disorder(order: Order, times: Array) -> Array:
    """[rows]: where the time falls. Between episodes that counts if the clock never restarts."""
    falls = steps_of(times, order) < 0
    first, last, is_apart = _spans(order.episode, times, order.stream[firsts_of(order.episode)])
    if is_apart and not falls.any():
        earlier = last[order.episode[order.after]] < first[order.episode]
        return earlier & (order.after != BLANK) & ~np.isnan(times + times[order.after])
    return falls


def check_clocks(sheet: Sheet, order: Order, clocks: Clocks, is_chained: bool) -> None:
    """Where each move leads to the next row's state, a `time` that goes up and down is no clock."""
    for name, times in clocks.items():
        steps = steps_of(times, order)
        if is_chained and (steps < 0).any():
            continue
        if (falls := disorder(order, times)).any():
            sort = how_to_sort(sheet, order, {name: times})
            sheet.fault(
                falls,
                f"{name} falls after this row. Put the rows in the order of play; or, "
                + (f"{sort}; or, " if sort else "")
                + f"if it is no clock, give {option('ignore', name)}",
            )
        if key_of(name) in COUNTERS and not is_chained and (steps == 0).mean() > 1 / 3:
            sheet.fault(
                steps == 0,
                f"the next row has the same {name}, as if several agents or environments were "
                f"mixed; {PART_THEM}, or if it is no clock, give {option('ignore', name)}",
            )
