"""From a log's columns to each agent's moves."""

import logging
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sonder_envs.arrays import Array
from sonder_envs.errors import InputError
from sonder_envs.events import MOST_EVENTS
from sonder_envs.logs.columns import (
    COUNTERS,
    MEANINGFUL,
    Sheet,
    amount_in,
    amounts_in,
    flag_in,
    label_in,
)
from sonder_envs.logs.files import read_sheet
from sonder_envs.logs.room import require_room
from sonder_envs.table_files import changes

logger = logging.getLogger(__name__)
NAMELESS = "agent"
BLANK = -1


class Moves(NamedTuple):
    """One agent's, in the order of play. Each array has an entry for every move."""

    episode: Array
    state: Array
    action: Array
    next_state: Array
    """BLANK where the log does not show it."""
    terminated: Array
    amounts: Array
    """[moves, events]"""
    states: list[str]
    events: list[str]

    def part(self, rows: slice | Array) -> "Moves":
        fields: list[Any] = [each[rows] if isinstance(each, np.ndarray) else each for each in self]
        return Moves(*fields)


def read_log(path: str | Path) -> dict[str, Moves]:
    """By the agent's name, or under "agent" where the log names none."""
    try:
        return _moves_in(read_sheet(Path(path)))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _moves_in(sheet: Sheet) -> dict[str, Moves]:
    if not len(sheet.columns["state"].codes):
        raise InputError("it holds no moves")
    states: dict[str, int] = {}
    agents: dict[str, int] = {}
    episode, state = _coded(sheet, "episode", {}), _coded(sheet, "state", states)
    action, agent = _coded(sheet, "action", {}), _coded(sheet, "agent", agents)
    sheet.fault(episode == BLANK, "the episode is missing")
    sheet.fault(state == BLANK, "the state is missing")
    sheet.fault((agent == BLANK) & ("agent" in sheet.columns), "the agent is missing")
    cut, terminated = _flags(sheet, "truncated"), _flags(sheet, "terminated")
    if "terminated" not in sheet.columns:
        terminated = _flags(sheet, "done") & ~cut

    # The row of the same agent's next move, if its episode goes on.
    order, following = np.argsort(agent, kind="stable"), np.full(len(agent), BLANK)
    starts = changes(agent[order]) | changes(episode[order])
    starts[1:] |= (terminated | cut)[order[:-1]] & (action[order[1:]] != BLANK)
    following[order[:-1]] = np.where(starts[1:], BLANK, order[1:])
    goes_on = following != BLANK
    episode[order] = starts.cumsum() - 1

    # An episode's last row may give only the state at which it ended.
    sheet.fault(goes_on & (action == BLANK), "the action is missing")
    terminated |= goes_on & (action[following] == BLANK) & terminated[following]
    arrived = _coded(sheet, "next_state", states)
    if "next_state" not in sheet.columns:
        _check_order(sheet, following)
    arrived = np.where((arrived == BLANK) & goes_on, state[following], arrived)
    events = _events(sheet, following)
    amounts = np.column_stack([np.empty((len(state), 0)), *events.values()])
    sheet.fault(
        (action == BLANK) & amounts.any(axis=1),
        "it has events and no action; put events in the row of the move that led to them",
    )
    log = Moves(episode, state, action, arrived, terminated, amounts, list(states), list(events))
    seats = (agents or {NAMELESS: BLANK}).items()
    return {name: log.part((agent == code) & (action != BLANK)) for name, code in seats}


def _coded(sheet: Sheet, name: str, known: dict[str, int]) -> Array:
    """Labels that are not yet `known` are added to it."""
    if name not in sheet.columns:
        return np.full(len(sheet.columns["state"].codes), BLANK)
    labels = sheet.read(name, label_in)
    codes = [known.setdefault(label, len(known)) if label else BLANK for label in labels]
    return np.array(codes)[sheet.columns[name].codes]


def _flags(sheet: Sheet, name: str) -> Array:
    if name not in sheet.columns:
        return np.zeros(len(sheet.columns["state"].codes), bool)
    return np.array(sheet.read(name, flag_in))[sheet.columns[name].codes]


def _check_order(sheet: Sheet, following: Array) -> None:
    """Only the order of the rows says where a move led."""
    for name in COUNTERS:
        if name in sheet.columns:
            step = np.array(sheet.read(name, amount_in), float)[sheet.columns[name].codes]
            backward = (following != BLANK) & (step[following] < step)
            sheet.fault(backward, f"{name} falls after this row; sort the rows in order of play")


def _events(sheet: Sheet, following: Array) -> dict[str, Array]:
    events = {}
    for name in sheet.columns:
        if name not in (*MEANINGFUL, *COUNTERS):
            amounts = _amounts(sheet, name)
            if amounts is None or _is_bookkeeping(amounts, following):
                kind = "text" if amounts is None else "a counter, or fixed in each episode"
                logger.warning("The column %r is %s, so it is not read as an event.", name, kind)
            else:
                events[name] = amounts
    if "events" in sheet.columns:
        cells, codes = sheet.read("events", amounts_in), sheet.columns["events"].codes
        names = sorted({name for cell in cells for name in cell})
        if len(names) > MOST_EVENTS:
            raise InputError(f"it names {len(names):,} events, and the limit is {MOST_EVENTS}")
        require_room(len(codes), len(sheet.columns) + len(names))
        events |= {name: np.array([cell.get(name, 0) for cell in cells])[codes] for name in names}
    return events


def _amounts(sheet: Sheet, name: str) -> Array | None:
    """None for a column that is mostly text."""
    column, read = sheet.columns[name], sheet.read(name, amount_in)
    is_text = np.array([amount is None for amount in read])[column.codes]
    amounts = np.array(read, float)[column.codes]
    if is_text.sum() > np.isfinite(amounts).sum():
        return None
    text = column.texts[column.codes[is_text.argmax()]]
    sheet.fault(is_text, f"{name} must be a number, not {text!r:.40}")
    # Beside written zeros, a blank is how pandas and spreadsheets save a NaN.
    if (amounts == 0).any():
        has_action = np.array([bool(text.strip()) for text in sheet.columns["action"].texts])
        moved = has_action[sheet.columns["action"].codes]
        sheet.fault(np.isnan(amounts) & moved, f"{name} is missing")
    return np.nan_to_num(amounts)


def _is_bookkeeping(amounts: Array, following: Array) -> bool:
    """Such as a clock, a running total or a subject's number."""
    goes_on = following != BLANK
    steps = amounts[following[goes_on]] - amounts[goes_on]
    is_fixed = amounts.any() and not steps.any()
    rises = (steps >= 0).all() and np.median(amounts) != 0 and len(np.unique(amounts)) > 2
    return len(steps) > len(amounts) / 2 and bool(is_fixed or rises)
