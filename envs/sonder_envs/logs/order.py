"""Whose move each row of a log is, in which episode, and which row follows it."""

import logging
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from sonder_envs.arrays import Array
from sonder_envs.errors import InputError
from sonder_envs.logs.columns import is_absent, label_in, label_or_blank
from sonder_envs.logs.counting import BLANK, numbered, successors
from sonder_envs.logs.sheet import Column, Sheet, fingerprint

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Order:
    """Each array has an entry for every row, and BLANK where the log gives none."""

    agents: dict[str, int]
    """Their codes in `agent`; empty if the log names none."""
    states: list[Any]
    actions: list[str]
    agent: Array
    env: Array
    label: Array
    """Of its episode, as written."""
    state: Array
    action: Array
    """BLANK where a row gives only the state at which its episode ended."""
    next_state: Array
    terminated: Array
    ended: Array
    """Whether a flag says that the episode ended here, in any way."""
    begins: Array
    """Whether an episode is known to begin here, whatever its label."""

    @cached_property
    def stream(self) -> Array:
        """One agent in one copy of the environment."""
        return numbered(self.agent, self.env)

    @cached_property
    def after(self) -> Array:
        """The stream's next row."""
        return successors(self.stream)

    @cached_property
    def following(self) -> Array:
        """The stream's next row, if the episode goes on."""
        after, is_last = self.after, self.action[self.after] == BLANK
        stops = (self.label[after] != self.label) | self.begins[after] | (self.ended & ~is_last)
        stops[after[self.ended & is_last & ~stops & (after != BLANK)]] = True
        return np.where(stops, BLANK, after)

    @cached_property
    def goes_on(self) -> Array:
        return self.following != BLANK

    @cached_property
    def opens(self) -> Array:
        """Whether it is the first row of its episode."""
        return ~self.marking(self.following[self.goes_on])

    @cached_property
    def episode(self) -> Array:
        """In the order of their first rows. No two streams share one."""
        rows, episode = np.argsort(self.stream, kind="stable"), np.empty_like(self.stream)
        episode[rows] = self.opens[rows].cumsum()
        return numbered(episode)

    @cached_property
    def is_terminal(self) -> Array:
        """The flag may stand in a last row that has no action."""
        is_last = self.goes_on & (self.action[self.following] == BLANK)
        return self.terminated | (is_last & self.terminated[self.following])

    @property
    def arrival(self) -> Array:
        implied = (self.next_state == BLANK) & self.goes_on
        return np.where(implied, self.state[self.following], self.next_state)

    def marking(self, rows: Array) -> Array:
        marked = np.zeros(len(self.state), bool)
        marked[rows] = True
        return marked

    def cut_after(self, rows: Array) -> "Order":
        """With the episodes parted after the marked rows, each of which goes on."""
        begins = self.begins | self.marking(self.following[rows])
        return replace(self, begins=begins) if rows.any() else self

    def taken(self, rows: Array) -> "Order":
        parts = [getattr(self, field.name) for field in fields(self)]
        taken: list[Any] = [each[rows] if isinstance(each, np.ndarray) else each for each in parts]
        return Order(*taken)


def order_of(sheet: Sheet) -> Order:
    """As the rows stand, unchecked."""
    actions, (action,) = _coded(sheet, ["action"], label_or_blank)
    if not (moved := action != BLANK).any():
        raise InputError("too short: it holds no moves")
    names, codes = {}, {}
    for role in ("agent", "env", "episode"):
        names[role], (codes[role],) = _coded(sheet, [role], label_in)
        sheet.fault((codes[role] == BLANK) & (role in sheet.columns), f"the {role} is missing")
    agents = {names["agent"][n]: n for n in dict.fromkeys(codes["agent"].tolist()) if n != BLANK}
    roles = state_roles(sheet)
    is_view = sheet.layout.said.with_views and roles[0] == "observation"
    states, (state, arrived) = _coded(sheet, roles, _view_key if is_view else label_or_blank)
    if (missing := state == BLANK).any():
        if not is_view:
            sheet.read(sheet.columns[roles[0]], label_in)
        sheet.fault(missing, f"the {roles[0]} is missing")
    terminated, cut, done, begins = (
        _flags(sheet, role, moved) for role in ("terminated", "truncated", "done", "episode_start")
    )
    if "terminated" not in sheet.columns:
        terminated = done & ~cut
    whose, flags = (
        (codes["agent"], codes["env"], codes["episode"]),
        (terminated | cut | done, begins),
    )
    return Order(agents, states, actions, *whose, state, action, arrived, terminated, *flags)


def state_roles(sheet: Sheet) -> tuple[str, str]:
    """In a log that has no states, each distinct observation is one."""
    given = sheet.columns.keys()
    has_only_views = "next_state" not in given and {"observation", "next_observation"} <= given
    now = "state" if "state" in given and not has_only_views else "observation"
    other = "observation" if now == "state" else "state"
    is_mixed = f"next_{now}" not in given and other not in sheet.layout.roles
    return now, f"next_{other if is_mixed else now}"


def _view_key(cell: Any) -> Any:
    """With an environment, views need no names."""
    return "" if isinstance(cell, str) and len(cell) < 9 and is_absent(cell) else fingerprint(cell)


def _coded(
    sheet: Sheet, roles: Sequence[str], read: Callable[[Any], Any]
) -> tuple[list[Any], list[Array]]:
    """The labels that the columns share, and each one's codes, whatever the order of the rows."""
    columns = {role: sheet.columns[role] for role in roles if role in sheet.columns}
    labels = {role: sheet.read(column, read) for role, column in columns.items()}
    known = [*{label: 0 for each in labels.values() for label in each if label != ""}]
    if read is not _view_key:
        known.sort(key=_natural)
        _warn_of_twins(roles[0], known)
    code = {label: number for number, label in enumerate(known)} | {"": BLANK}

    def codes_of(column: Column, own: list[Any]) -> Array:
        return np.array([code[label] for label in own], int)[column.codes]

    absent = np.full(sheet.rows, BLANK)
    return known, [codes_of(columns[r], labels[r]) if r in columns else absent for r in roles]


def _natural(label: str) -> str:
    """Sorts room 2 before room 10."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), label)


def _warn_of_twins(name: str, labels: Iterable[str]) -> None:
    """They may be a slip in typing, or meant."""
    first: dict[str, str] = {}
    for label in labels:
        key = unicodedata.normalize("NFKC", label).casefold().rstrip(".")
        if (twin := first.setdefault(key, label)) != label:
            logger.warning("In the column %r, %r and %r are taken to differ.", name, twin, label)
            return


def _flags(sheet: Sheet, role: str, moved: Array) -> Array:
    if (column := sheet.columns.get(role)) is None:
        return np.zeros(sheet.rows, bool)
    flags = sheet.amounts(column, moved)
    wrong = (flags != 0) & (flags != 1)
    found = f"{flags[wrong.argmax()]:g}"
    sheet.fault(wrong, f"{column.name} must be 0, 1, true or false, not {found}")
    return flags == 1
