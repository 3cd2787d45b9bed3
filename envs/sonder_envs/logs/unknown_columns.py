"""The columns of a log whose part nobody has given. One is left out only if that can do no harm."""

import logging
import re
import textwrap
from collections.abc import Collection
from functools import cached_property

import numpy as np

from sonder_envs.arrays import Array
from sonder_envs.errors import InputError
from sonder_envs.logs.clocks import Clocks, disorder, gain_by, is_timed
from sonder_envs.logs.columns import is_absent, visible
from sonder_envs.logs.counting import BLANK, CLEARLY, count, numbered, successors, surprise
from sonder_envs.logs.order import Order
from sonder_envs.logs.roles import USUAL_NAMES, Legend, option
from sonder_envs.logs.sheet import Column, Sheet

logger = logging.getLogger(__name__)
# What pandas and R call a table's row names, and other labels that are no amounts.
ROW_NAMES = re.compile(r"Unnamed: \d+|index|level_\d+|\.\.\.\d+|__index_level_\d+__")
LABELS = ("id", "seed")
FEW, SHOWN = 16, 3
AGENT, CLOCK, EVENT = "may name the agent", "may be the clock", "may be an event"


class Rows:
    """What a column is set beside. Episodes go by their labels, since the order is unchecked."""

    def __init__(self, sheet: Sheet, order: Order, clocks: Clocks, events: list[Column]) -> None:
        self.sheet, self.order, self.clocks, self.events = sheet, order, clocks, events
        has_labels = "episode" in sheet.columns
        self.episode = numbered(order.stream, order.label) if has_labels else order.episode
        later = successors(self.episode)
        self.now, self.then = np.flatnonzero(later != BLANK), later[later != BLANK]
        self.is_checked = (
            "clock" in sheet.layout.said.columns
            or (order.next_state != BLANK).any()
            or is_timed(clocks, order)
            or any(disorder(order, times).any() for times in clocks.values())
        )


class Unknown:
    def __init__(self, column: Column, rows: Rows) -> None:
        self.column, self.rows, self.codes = column, rows, column.codes
        self.name, self.values = column.name, len(column.cells)
        self.numbers = column.numbers()[self.codes]
        self.steps = self.numbers[rows.then] - self.numbers[rows.now]
        self.changes = self.codes[rows.then] != self.codes[rows.now]
        self.is_whole = not (self.numbers % 1 > 0).any()
        self.recurs = count(rows.episode, self.codes) <= len(self.codes) / 2
        self.is_row_name = bool(ROW_NAMES.fullmatch(self.name))
        self.is_label = self.is_row_name or self.name.lower() in LABELS

    @cached_property
    def is_amount(self) -> bool:
        """Whether it has more numbers than words. Most of its cells may be blank."""
        if self.is_label or np.isnan(self.numbers).all():
            return False
        rest, counts = np.unique(self.codes[np.isnan(self.numbers)], return_counts=True)
        is_word = [not is_absent(self.column.cells[code]) for code in rest]
        return counts[is_word].sum() <= np.isfinite(self.numbers).sum()

    @cached_property
    def in_blocks(self) -> bool:
        """Whether each value, but for the commonest, stays for several rows or a whole episode."""
        rows, common = self.rows, np.bincount(self.codes).argmax()
        stays = ~self.changes & (self.codes[rows.now] != common)
        return not self.changes.any() or stays.sum() > 0.75 * (self.codes != common).sum()

    @cached_property
    def takes_turns(self) -> bool:
        """Whether its values come round in an order, or part the rows that have the same time."""
        rows, codes = self.rows, self.codes
        if self.values < 2 or not self.recurs:
            return False
        if self.changes.mean() > 0.9:
            pairs = np.sort(np.bincount(numbered(codes[rows.now], codes[rows.then])))
            if pairs[-self.values :].sum() > 0.9 * len(rows.now):
                return True
        moments = (numbered(rows.episode, times) for times in rows.clocks.values())
        return any(count(m) < 0.75 * len(m) and count(m, codes) == len(m) for m in moments)

    @cached_property
    def is_measure(self) -> bool:
        """Whether it has many values, which come and go as a reaction time's or a counter's do."""
        rows, size = self.rows, len(self.codes)
        if self.steps.size and (self.steps > 0).all() and self.is_row_name:
            return True
        if self.changes.sum() <= len(self.changes) / 2 or self.takes_turns:
            return False
        if self.values > size / 2:
            return True
        if self.values <= FEW or np.isnan(self.numbers).mean() > 0.5:
            return False
        if not self.is_whole or ((self.steps > 0).all() and rows.is_checked):
            return True
        # A name recurs in an episode far more often than by chance, or else never.
        shuffled = np.random.default_rng(0).permutation(self.codes)
        repeats, by_chance = (size - count(rows.episode, c) for c in (self.codes, shuffled))
        return repeats < size / 2 and by_chance / 2 - 3 <= repeats <= 2 * by_chance + 3

    def is_outcome(self, events: Collection[Column]) -> bool:
        """Whether it follows from the play, as a reward, a running total or an ending does."""
        order, codes, happened = self.rows.order, self.codes, [each.codes for each in events]
        if self.takes_turns or not self.changes.any():
            return False
        if _follows(codes, order.opens, order.goes_on) or (events and _follows(codes, *happened)):
            return True
        gains = self.steps.round(6)
        for rows in (self.rows.now, self.rows.then) if events and self.is_amount else ():
            if gains.any() and not gains.all() and _follows(gains, *(h[rows] for h in happened)):
                return True
        if self.in_blocks or _follows(codes, order.state) or _follows(codes, order.action):
            return False
        return _follows(codes, order.state, order.action, order.next_state)

    def may_be_event(self) -> bool:
        """One that never happened has only zeros."""
        return not self.is_label and (self.values > 1 or not self.numbers.any())

    def may_name_agent(self) -> bool:
        rows, order = self.rows, self.rows.order
        if count(order.stream, self.codes) == count(order.stream):
            return False
        # A seed that goes with the episodes, one to one, is that of their resets.
        is_seed = self.name.lower() == "seed"
        if is_seed and count(order.label, self.codes) == count(order.label) == self.values:
            return False
        if "agent" in rows.sheet.layout.said.columns:
            return self.takes_turns
        if len(order.agents) > 1:
            return self.takes_turns or (self.in_blocks and not self.is_outcome(rows.events))
        return not self.is_measure and not self.is_outcome(rows.events)

    def may_be_clock(self) -> bool:
        """Only if it would show the rows to be out of order, where nothing else can."""
        rows = self.rows
        if rows.is_checked or not (self.steps < 0).any():
            return False
        if not self.recurs:
            gain = gain_by(self.numbers, rows.order)
            if abs(gain) > CLEARLY:
                return gain > 0
            if gain > -1 and max((self.steps < 0).mean(), (self.steps > 0).mean()) > 0.75:
                return True
        # A counter has no gaps, or few, in an episode, whatever the order of its rows.
        ranks = np.lexsort((self.numbers, rows.episode))
        gaps = np.diff(self.numbers[ranks])[np.diff(rows.episode[ranks]) == 0]
        return bool(self.values > 2 and gaps.min() > 0 and (gaps == np.median(gaps)).mean() > 0.9)

    @cached_property
    def gain(self) -> float:
        """If the rows were parted by it."""
        return gain_by(self.codes, self.rows.order)

    def described(self) -> str:
        cells = (visible(" ".join(str(cell).split())) for cell in self.column.cells[:SHOWN])
        shown = ", ".join(f"{text:.20}" or "a blank" for text in cells)
        return shown + (f" and {self.values - SHOWN:,} more" if self.values > SHOWN else "")


def _follows(values: Array, *causes: Array) -> bool:
    """Whether the causes recur, and fix the values."""
    key = numbered(*causes)
    return count(key) <= len(key) / 2 and count(key, values) == count(key)


def settle(
    sheet: Sheet, order: Order, clocks: Clocks, events: Collection[str], may_be_events: bool
) -> None:
    """Refuses the log if a column may be an event, name the agent, or show another order."""
    known = [sheet.others[name] for name in events]
    names = [name for name in sheet.others if name not in events and name not in clocks]
    names = [name for name in names if len(sheet.others[name].cells) > 1 or may_be_events]
    _refuse_unlike_envs(sheet, order)
    if not names:
        return
    rows, doubts = Rows(sheet, order, clocks, known), {}
    columns = [Unknown(sheet.others[name], rows) for name in names]
    for each in columns:
        may_be = {
            EVENT: may_be_events and each.may_be_event(),
            AGENT: each.may_name_agent(),
            CLOCK: each.may_be_clock(),
        }
        if parts := [part for part, holds in may_be.items() if holds]:
            doubts[each] = parts
    if any(each.values > 1 for each in doubts):
        raise InputError(_question(sheet, doubts, may_be_events))
    if left := [each.name for each in columns if each.values > 1 and not each.is_row_name]:
        logger.warning("These columns are left out: %s.", ", ".join(left))


def _act_unlike(order: Order, groups: Array) -> bool:
    contexts = (both := numbered(order.agent, order.state)), numbered(both, groups)
    pooled, apart = (surprise(each, order.action, count(order.action)) for each in contexts)
    return apart + CLEARLY < pooled


def _refuse_unlike_envs(sheet: Sheet, order: Order) -> None:
    """Arrays with a column for each copy of an environment look like those with one per agent."""
    if "env" not in sheet.columns or {"env", "agent"} & sheet.layout.said.columns.keys():
        return
    if _act_unlike(order, order.env):
        name = sheet.columns["env"].name
        raise InputError(
            f"play differs from one {name} to another. If each is another agent, give "
            f"{option('agent', name)}; if they are copies of one, {option('env', name)}"
        )


def _question(sheet: Sheet, doubts: dict[Unknown, list[str]], may_be_events: bool) -> str:
    said, guesses = sheet.layout.said, dict[Unknown, str]()
    # Turns are surer than blocks, and few values than many.
    for each in sorted(doubts, key=lambda each: (not each.takes_turns, each.values)):
        taken = {*sheet.columns, *said.columns, *guesses.values()}
        guesses[each] = _likeliest_role(each, doubts[each], taken)
    width, lines, roles = max(len(each.name) for each in doubts), [], dict(said.columns)
    for each, parts in doubts.items():
        roles[guesses[each]] = (*roles.get(guesses[each], ()), each.name)
        lines.append(f"  {each.name:{width}}  holds {each.described()}; it {', or '.join(parts)}")
    has_none = may_be_events and "events" not in {*sheet.columns, *roles}
    guess = Legend(roles.pop(EVENT, () if has_none else said.events), roles)
    return "\n".join(
        [
            "it is not plain what these columns are:",
            *lines,
            "Say which is which. Check this guess, and give it if it is right:",
            f"  {guess.options()}",
            f"  or in Python: {guess.keywords()}",
            "An event is an amount that a move brought, and no reward. A column's role is one of",
            textwrap.fill(", ".join(USUAL_NAMES), 90, initial_indent="  ", subsequent_indent="  "),
        ]
    )


def _likeliest_role(each: Unknown, parts: list[str], taken: set[str]) -> str:
    """Only for the guess that the user is shown."""
    order, episodes = each.rows.order, count(each.rows.order.episode)
    in_turn = each.in_blocks and each.changes.sum() == count(each.rows.episode) * (each.values - 1)
    if CLOCK in parts:
        roles = ["clock"]
    elif AGENT in parts and (each.takes_turns or (each.recurs and each.gain > CLEARLY)):
        roles = ["agent", "env"] if each.gain > -CLEARLY else ["agent"]
    elif AGENT in parts and (in_turn or count(order.episode, each.codes) == episodes):
        is_many = each.values > max(FEW, episodes / 2)
        roles = ["episode", "agent" if each.is_whole else "ignore"] if is_many else ["agent"]
    elif EVENT in parts and each.is_amount:
        is_reward = np.nanmin(each.numbers) < 0 < np.nanmax(each.numbers)
        is_rare = np.mean(np.nan_to_num(each.numbers) == 0) > 0.25 and not each.is_measure
        return EVENT if is_rare and not is_reward else "ignore"
    elif EVENT in parts and each.is_outcome(()):
        roles = ["events"]
    elif AGENT in parts and each.values <= FEW and not _follows(each.codes, order.action):
        roles = ["agent"] if each.gain > -CLEARLY or _act_unlike(order, each.codes) else []
    else:
        roles = []
    return next((role for role in roles if role not in taken), "ignore")
