"""From a log's columns to each agent's moves."""

from typing import Any, NamedTuple

import numpy as np

from sonder_envs.arrays import Array
from sonder_envs.logs.counting import BLANK, firsts_of, numbered
from sonder_envs.logs.files import read_sheet
from sonder_envs.logs.order import Order, order_of
from sonder_envs.logs.reading import play_in
from sonder_envs.logs.roles import Names, Roles, legend_of
from sonder_envs.logs.sheet import Sheet
from sonder_envs.table_files import Source, naming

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


def read_log(path: Source, *, events: Names = None, columns: Roles = None) -> dict[str, Moves]:
    """By the agent's name, or under "agent" where the log names none.

    `path` may also be a DataFrame, or a dict of arrays. `events` names the columns that are
    events, and `columns` gives others their roles, as in `{"agent": "rat", "ignore": ["rt"]}`.
    """
    legend = legend_of(events, columns)
    with naming(path):
        log = _by_agent(read_sheet(path, legend))
    return {name: _as_met(moves) for name, moves in log.items()}


def _by_agent(sheet: Sheet) -> dict[str, Moves]:
    _, order, happened = play_in(sheet, order_of(sheet))
    amounts = np.column_stack([np.empty((sheet.rows, 0)), *happened.values()])
    arrived, states = _with_endings(order)
    arrays = order.episode, order.state, order.action, arrived, order.is_terminal, amounts
    log = Moves(*arrays, states, list(happened))
    rows = np.argsort(order.episode, kind="stable")
    rows = rows[order.action[rows] != BLANK]
    seats = (order.agents or {NAMELESS: BLANK}).items()
    return {name: log.part(rows[order.agent[rows] == code]) for name, code in seats}


def _as_met(moves: Moves) -> Moves:
    """With its states in the order in which the agent met them, whatever others' rows hold."""
    both = np.concatenate([[BLANK], moves.state, moves.next_state])
    codes = numbered(both)
    state, arrived = np.split(codes[1:] - 1, 2)
    states = [moves.states[code] for code in both[firsts_of(codes)[1:]]]
    return moves._replace(state=state, next_state=arrived, states=states)


def _with_endings(order: Order) -> tuple[Array, list[str]]:
    """Where each move led. Endings that the log does not show may be a goal and a pit, so each
    move that always ends an episode leads to a state of its own."""
    arrived, move = order.arrival, numbered(order.state, order.action)
    is_unseen = order.is_terminal & (arrived == BLANK) & (order.action != BLANK)
    tries = np.bincount(move)
    rows = np.flatnonzero(((np.bincount(move, is_unseen) == tries) & (tries > 1))[move])
    _, firsts, ending = np.unique(
        order.state[rows] * len(order.actions) + order.action[rows], True, True
    )
    arrived[rows] = len(order.states) + ending
    moves = zip(order.state[rows[firsts]], order.action[rows[firsts]], strict=True)
    names = [f"the end by action {order.actions[a]} in state {order.states[s]}" for s, a in moves]
    return arrived, order.states + names
