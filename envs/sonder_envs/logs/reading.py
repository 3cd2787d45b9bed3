"""From a log's columns to its play: each column's part settled, and the rows' order checked."""

from collections.abc import Collection
from typing import NamedTuple

from sonder_envs.arrays import Array
from sonder_envs.logs import clocks as timing
from sonder_envs.logs import sequence
from sonder_envs.logs.counting import BLANK
from sonder_envs.logs.dynamics import check_moves
from sonder_envs.logs.event_columns import event_amounts
from sonder_envs.logs.order import Order
from sonder_envs.logs.resets import without_resets
from sonder_envs.logs.sheet import Sheet
from sonder_envs.logs.unknown_columns import settle


class Play(NamedTuple):
    """All three have the same rows, which may be in another order than the file's."""

    sheet: Sheet
    order: Order
    events: dict[str, Array]


def play_in(sheet: Sheet, order: Order, known: Collection[str] | None = None) -> Play:
    """`known` are the events of the log's environment, if it is read for one."""
    layout, said = sheet.layout, sheet.layout.said.events
    names = [name for name in sheet.others if name in ((known or ()) if said is None else said)]
    clocks = {n: t for n, t in timing.clocks_in(sheet, order).items() if n not in names}
    settle(sheet, order, clocks, names, may_be_events=said is None and known is None)
    order, rows = timing.with_restarts(sheet, order, clocks), None
    for name in layout.said.columns.get("clock", ()):
        if timing.disorder(order, clocks[name]).any() or sequence.resumes_in(order).any():
            rows = timing.sorted_rows(sheet, order, name, clocks[name])
    if rows is None and not layout.is_unordered:
        rows = sequence.gathered_rows(sheet, order, clocks)
    if rows is not None:
        sheet, order = sheet.taken(rows), order.taken(rows)
        clocks = {name: times[rows] for name, times in clocks.items()}
    order = _checked(sheet, sequence.with_turns(order), clocks)
    sheet.fault(order.goes_on & (order.action == BLANK), "the action is missing")
    events = event_amounts(sheet, names, order.action != BLANK)
    return Play(sheet, without_resets(sheet, order), events)


def _checked(sheet: Sheet, order: Order, clocks: timing.Clocks) -> Order:
    broken = sequence.breaks_in(order)
    if sheet.layout.is_unordered:
        return order.cut_after(broken)
    has_chain = bool((order.next_state != BLANK)[order.goes_on].any())
    timing.check_clocks(sheet, order, clocks, has_chain and not broken.any())
    if has_chain:
        return sequence.checked_chain(sheet, order, timing.is_timed(clocks, order))
    check_moves(order, timing.is_timed(clocks, order))
    return order
