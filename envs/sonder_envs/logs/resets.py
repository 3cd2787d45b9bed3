"""Logs of environments that reset themselves, in which a reset would pass for a move's outcome."""

from dataclasses import replace

import numpy as np

from sonder_envs.arrays import Array
from sonder_envs.errors import InputError
from sonder_envs.logs.counting import BLANK, CLEARLY, count, firsts_of, numbered, surprise
from sonder_envs.logs.order import Order
from sonder_envs.logs.roles import option
from sonder_envs.logs.sheet import Sheet

# The nats by which a reading must lead, where the other is no safer.
SLIGHTLY, FAIRLY = 2.0, 6.0
FEWEST, SAMPLE = 20, 50_000


class Readings:
    """Each is scored by its surprise: a state comes from the move before it, or from a reset."""

    def __init__(self, order: Order) -> None:
        self.onward = np.where(order.after == BLANK, BLANK, order.state[order.after])
        outcome = np.where(order.next_state == BLANK, self.onward, order.next_state)
        self.rows = np.flatnonzero((outcome != BLANK) & (order.action != BLANK))[:SAMPLE]
        self.move = numbered(order.state[self.rows], order.action[self.rows])
        self.outcome, self.choices = outcome[self.rows], len(order.states)
        self.firsts = order.state[firsts_of(order.stream)]

    def nats(self, resets: Array, rivals: Array | None = None) -> float:
        """If a reset follows the marked rows. Those that another reading marks may be pooled too,
        or else pooling alone would decide between the two."""
        resets = resets[self.rows]
        starts = self._pooled(np.append(self.firsts, self.outcome[resets]))
        if rivals is None:
            return starts + self._by_move(~resets)
        rivals = rivals[self.rows] & ~resets
        apart = self._pooled(self.outcome[rivals]) + self._by_move(~resets & ~rivals)
        return starts + min(self._by_move(~resets), apart)

    def _pooled(self, states: Array) -> float:
        return surprise(np.zeros_like(states), states, self.choices)

    def _by_move(self, rows: Array) -> float:
        return surprise(self.move[rows], self.outcome[rows], self.choices)


def without_resets(sheet: Sheet, order: Order) -> Order:
    """A reset that came with an ending hides that move's next state. One that took a step of its
    own leaves an idle row, which holds the episode's last state and is no move."""
    if sheet.layout.is_recorded:
        return order
    readings = Readings(order)
    ends = order.ended & (order.after != BLANK) & (order.action[order.after] != BLANK)
    idle = order.marking(order.after[ends])
    if (order.next_state == BLANK).all():
        _refuse_late_flags(sheet, order, readings, ends)
        is_later = _lead_of_next_step(order, readings, ends, idle) > FAIRLY
        return _joined_to_ends(order, ends) if is_later else order
    hidden = _reset_rows(order, readings)
    if (order.next_state == readings.onward)[ends].all():
        if (lead := _lead_of_next_step(order, readings, ends, idle)) > SLIGHTLY:
            return _joined_to_ends(order, ends)
        # Where nothing tells the two kinds of reset apart, neither row is trusted.
        idle &= hidden.any() and lead > -SLIGHTLY
    else:
        idle = order.opens & order.goes_on & _open_with_endings(order)
    if not (hidden | idle).any():
        return order
    order = order.cut_after(idle & order.goes_on)
    next_state = np.where(hidden, BLANK, order.next_state)
    action = np.where(idle, BLANK, order.action)
    return replace(order, next_state=next_state, action=action, begins=order.begins | idle)


def _open_with_endings(order: Order) -> bool:
    """As idle rows do in episodes that stand in another order than that of play."""
    last = order.next_state[order.terminated & (order.next_state != BLANK)]
    is_first = order.opens & order.goes_on
    is_lone = np.isin(last, np.setdiff1d(order.state[is_first], order.state[~is_first]))
    return len(last) >= FEWEST and is_lone.mean() > 0.75 and count(order.state[is_first]) > 1


def _reset_rows(order: Order, readings: Readings) -> Array:
    """The last moves whose next states are the starts of episodes."""
    is_last = ~order.goes_on & (order.action != BLANK) & (order.next_state != BLANK)
    # Some loops save the true last observation after one kind of ending alone.
    kinds, found = (is_last & order.terminated, is_last & ~order.terminated), np.zeros_like(is_last)
    for rows in (is_last, *kinds):
        found |= rows & _lead_to_starts(order, readings, rows)
    for rows in (rows & found for rows in kinds):
        # Play that was only cut into episodes goes on from where each move led.
        if rows.any() and readings.nats(found & ~rows) + CLEARLY < readings.nats(found):
            found &= ~rows
    return found


def _lead_to_starts(order: Order, readings: Readings, rows: Array) -> bool:
    """To the next row's or, where the episodes stand in another order, to some episode's."""
    is_next = (order.next_state == readings.onward)[rows & (order.after != BLANK)]
    reached, starts = (
        np.bincount(each, minlength=len(order.states))
        for each in (order.next_state[rows], order.state[order.opens])
    )
    is_some = rows.sum() >= FEWEST and np.minimum(reached, starts).sum() > 0.75 * rows.sum()
    return bool(is_some or (len(is_next) > 1 and is_next.mean() > 0.9))


def _lead_of_next_step(order: Order, readings: Readings, ends: Array, idle: Array) -> float:
    """Gymnasium 1 resets in the step after an ending, whose action it ignores; others at once."""
    is_start = count(np.append(readings.firsts, order.state[idle])) == 1
    if is_start or not idle.any() or order.ended[idle].any():
        return -np.inf
    at_once, later = readings.nats(ends, idle), readings.nats(idle, ends)
    is_ordinary = readings.nats(np.zeros_like(idle)) + CLEARLY < min(at_once, later)
    return -np.inf if is_ordinary else at_once - later


def _joined_to_ends(order: Order, ends: Array) -> Order:
    """The row after each ending becomes the last of that episode."""
    idle = order.after[ends]
    label, begins = order.label.copy(), order.begins.copy()
    label[idle], begins[idle] = label[ends], False
    action = np.where(order.marking(idle), BLANK, order.action)
    begins[order.after[idle][order.after[idle] != BLANK]] = True
    return replace(order, label=label, begins=begins, action=action)


def _refuse_late_flags(sheet: Sheet, order: Order, readings: Readings, ends: Array) -> None:
    """Some loops store `done` beside the observation that came with it, which is the next start."""
    if "episode" in sheet.columns or "done" not in sheet.columns.keys() - sheet.layout.said.columns:
        return
    before, none = order.ended[order.after] & (order.after != BLANK), np.zeros_like(ends)
    if readings.nats(before, ends) + CLEARLY < min(
        readings.nats(ends, before), readings.nats(none)
    ):
        name = sheet.columns["done"].name
        raise InputError(
            f"{name} seems to mark the first row of each episode. If it does, give "
            f"{option('episode_start', name)}; if it marks the last, {option('done', name)}"
        )
