"""The amounts of a log's events."""

import re
from collections.abc import Collection, Iterable

import numpy as np

from sonder_envs.arrays import Array
from sonder_envs.errors import InputError, unknown
from sonder_envs.events import MOST_EVENTS
from sonder_envs.logs.columns import amounts_in
from sonder_envs.logs.room import require_room
from sonder_envs.logs.sheet import Column, Sheet


def event_amounts(sheet: Sheet, names: Iterable[str], moved: Array) -> dict[str, Array]:
    """By name, an amount for every row: from the columns of those `names`, and from `events`."""
    events = {name: sheet.amounts(sheet.others[name], moved) for name in names}
    if column := sheet.columns.get("events"):
        cells = sheet.read(column, amounts_in)
        listed = sorted({name for cell in cells for name in cell})
        if len(listed) > MOST_EVENTS:
            raise InputError(f"it names {len(listed):,} events, and the limit is {MOST_EVENTS}")
        if twice := [name for name in listed if name in events]:
            raise InputError(f"{twice[0]!r} has a column of its own, and is also among the events")
        _refuse_other_lists(sheet, column, listed)
        require_room(sheet.rows, len(sheet.columns) + len(events) + len(listed))
        for name in listed:
            events[name] = np.array([cell.get(name, 0) for cell in cells])[column.codes]
    for name in sheet.layout.said.events or ():
        if name not in events:
            raise unknown("event", name, [*events, *sheet.others])
    for amounts in events.values():
        sheet.fault(
            ~moved & (amounts != 0),
            "it has events and no action; put events in the row of the move that led to them",
        )
    return events


def _refuse_other_lists(sheet: Sheet, column: Column, names: Collection[str]) -> None:
    """Two names with a comma between them would pass for a third event."""
    for code, cell in enumerate(column.cells):
        parts = re.split(r"\s*[,;]\s*", cell.strip()) if isinstance(cell, str) else []
        if len(parts) > 1 and cell.strip() in names and any(part in names for part in parts):
            sheet.fault(column.codes == code, f"{column.name} is {cell!r:.40}; part names with |")
