"""Which of a log's columns are events, and their amounts."""

import logging
from collections.abc import Collection

import numpy as np

from sonder_envs.arrays import Array
from sonder_envs.errors import InputError
from sonder_envs.events import MOST_EVENTS
from sonder_envs.logs.columns import COUNTERS, MEANINGFUL, Sheet, amount_in, amounts_in
from sonder_envs.logs.order import BLANK, Order
from sonder_envs.logs.room import require_room

logger = logging.getLogger(__name__)


def event_amounts(sheet: Sheet, order: Order, known: Collection[str] = ()) -> dict[str, Array]:
    """By name, an amount for every row. A column of a `known` event is one however it looks."""
    events = {}
    for name in sheet.columns:
        if name in (*MEANINGFUL, *COUNTERS):
            continue
        if name not in known and _is_text(sheet, name):
            logger.warning("The column %r is text, so it is not read as an event.", name)
            continue
        amounts = _amounts(sheet, name, order.action != BLANK)
        if name not in known and _is_bookkeeping(amounts, order.following):
            why = "a counter, or fixed in each episode"
            logger.warning("The column %r is %s, so it is not read as an event.", name, why)
        else:
            events[name] = amounts
    if "events" in sheet.columns:
        cells, codes = sheet.read("events", amounts_in), sheet.columns["events"].codes
        names = sorted({name for cell in cells for name in cell})
        if len(names) > MOST_EVENTS:
            raise InputError(f"it names {len(names):,} events, and the limit is {MOST_EVENTS}")
        if twice := [name for name in names if name in events]:
            raise InputError(f"{twice[0]!r} has a column of its own, and is also among the events")
        require_room(len(codes), len(sheet.columns) + len(names))
        events |= {name: np.array([cell.get(name, 0) for cell in cells])[codes] for name in names}
    for amounts in events.values():
        sheet.fault(
            (order.action == BLANK) & (amounts != 0),
            "it has events and no action; put events in the row of the move that led to them",
        )
    return events


def _is_text(sheet: Sheet, name: str) -> bool:
    """Whether more cells are words than numbers. A note may be blank, or NaN, in most rows."""

    def vote(text: str) -> int:
        try:
            amount = amount_in(text)
        except InputError:
            return 0
        return 1 if amount is None else -int(np.isfinite(amount))

    return bool(np.array(sheet.read(name, vote))[sheet.columns[name].codes].sum() > 0)


def _amounts(sheet: Sheet, name: str, moved: Array) -> Array:
    column, read = sheet.columns[name], sheet.read(name, amount_in)
    is_text = np.array([amount is None for amount in read])[column.codes]
    text = column.texts[column.codes[is_text.argmax()]]
    sheet.fault(is_text, f"{name} must be a number, not {text!r:.40}")
    amounts = np.array(read, float)[column.codes]
    # Beside written zeros, a blank is how pandas and spreadsheets save a NaN.
    if (amounts == 0).any():
        sheet.fault(np.isnan(amounts) & moved, f"{name} is missing")
    return np.nan_to_num(amounts)


def _is_bookkeeping(amounts: Array, following: Array) -> bool:
    """Such as a clock, a running total or a subject's number."""
    goes_on = following != BLANK
    steps = amounts[following[goes_on]] - amounts[goes_on]
    is_fixed = amounts.any() and not steps.any()
    rises = (steps >= 0).all() and np.median(amounts) != 0 and len(np.unique(amounts)) > 2
    return len(steps) > len(amounts) / 2 and bool(is_fixed or rises)
