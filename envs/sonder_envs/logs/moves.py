"""From a log's columns to each agent's moves."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sonder_envs.arrays import Array
from sonder_envs.logs.columns import Column, Sheet, label_of
from sonder_envs.logs.event_columns import event_amounts
from sonder_envs.logs.files import read_sheet
from sonder_envs.logs.order import BLANK, coded, order_of
from sonder_envs.table_files import naming

NAMELESS = "agent"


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
    with naming(path := Path(path).expanduser()):
        return _moves_in(_with_states(read_sheet(path)))


def _with_states(sheet: Sheet) -> Sheet:
    """In a log that has no states, each distinct observation is one."""
    if "state" in sheet.columns:
        return sheet
    states = {
        name.replace("observation", "state"): Column(column.codes, sheet.read(name, label_of))
        for name, column in sheet.columns.items()
        if name in ("observation", "next_observation")
    }
    return sheet._replace(columns=sheet.columns | states)


def _moves_in(sheet: Sheet) -> dict[str, Moves]:
    order, states = order_of(sheet), dict[str, int]()
    state, arrived = coded(sheet, "state", states), coded(sheet, "next_state", states)
    sheet.fault(state == BLANK, "the state is missing")
    implied = (arrived == BLANK) & (order.following != BLANK)
    arrived = np.where(implied, state[order.following], arrived)
    events = event_amounts(sheet, order)
    amounts = np.column_stack([np.empty((len(state), 0)), *events.values()])
    arrays = order.episode, state, order.action, arrived, order.terminated, amounts
    log, moved = Moves(*arrays, list(states), list(events)), order.action != BLANK
    seats = (order.agents or {NAMELESS: BLANK}).items()
    return {name: log.part((order.agent == code) & moved) for name, code in seats}
