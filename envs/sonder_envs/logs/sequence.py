"""Whether a log's rows follow one another, by their episodes and their next states."""

import logging
from dataclasses import replace

import numpy as np

from sonder_envs.arrays import Array
from sonder_envs.logs.clocks import Clocks, how_to_sort
from sonder_envs.logs.counting import BLANK, numbered, successors
from sonder_envs.logs.order import Order, state_roles
from sonder_envs.logs.roles import PART_THEM, option
from sonder_envs.logs.sheet import Sheet

logger = logging.getLogger(__name__)
# Up to this share of rows may lead elsewhere than to the next, as where some were left out.
MOST_GAPS = 0.25
AS_THEY_STAND = f"to take the rows as they stand, give {option('clock')}"


def resumes_in(order: Order) -> Array:
    """[rows]: where an episode breaks off with no ending, and its label comes again later."""
    later = successors(numbered(order.stream, order.label))
    return ~order.ended & (later != BLANK) & (later != order.after)


def gathered_rows(sheet: Sheet, order: Order, clocks: Clocks) -> Array | None:
    """The rows by episode, if episodes are interleaved, as copies of an environment leave them."""
    if not (resumes := resumes_in(order)).any():
        return None
    later = successors(label := numbered(order.stream, order.label))
    # Sessions that were put end to end each count their episodes from the same first one.
    first = np.full(order.stream.max() + 1, len(label))
    np.minimum.at(first, order.stream, label)
    coming, is_fine = label[order.after], resumes.mean() > 0.5
    goes_back = (order.after != BLANK) & (coming < label) & (coming != first[order.stream])
    if not is_fine and not goes_back.any():
        return None
    if (order.next_state[resumes] != BLANK).all():
        joins = (order.next_state == order.state[later])[resumes].all()
    else:
        steps = [(times[later] - times)[resumes] for times in clocks.values()]
        joins = any((each > 0 if is_fine else each == 1).all() for each in steps)
    if not joins:
        remedy = how_to_sort(sheet, order, clocks) or AS_THEY_STAND
        sheet.fault(
            resumes,
            "this episode goes on after rows of another, as after a shuffle or a sort that is not "
            f"stable. Put the rows in the order of play; or, {remedy}",
        )
    return np.argsort(numbered(order.env, order.label), kind="stable")


def breaks_in(order: Order) -> Array:
    """[rows]: where the next state is not the state of the episode's next row."""
    is_shown = order.goes_on & (order.next_state != BLANK)
    return is_shown & (order.next_state != order.state[order.following])


def with_turns(order: Order) -> Order:
    """Where agents pass one state round, a move leads to what its agent meets at its next turn."""
    if len(order.agents) < 2 or not breaks_in(order).any():
        return order
    later = successors(numbered(order.env, order.label))
    if (order.next_state != order.state[later])[order.goes_on].any():
        return order
    return replace(order, next_state=np.where(order.goes_on, BLANK, order.next_state))


def checked_chain(sheet: Sheet, order: Order, is_timed: bool) -> Order:
    """With its episodes parted at gaps."""
    if not (broken := breaks_in(order)).any():
        return order
    is_common, is_scrambled = broken.mean() > MOST_GAPS, _would_chain(order, broken)
    # In `record`'s logs an agent may look twice at a noisy view, or sit out a round.
    if sheet.layout.is_recorded and not (is_common and is_scrambled):
        return order
    if is_common or (is_scrambled and not is_timed):
        is_reversed = (order.next_state[order.following] == order.state)[broken].mean() > 0.9
        cause = (
            f"Put the rows in the order of play; if they mix agents or environments, {PART_THEM}"
        )
        sheet.fault(
            broken,
            f"{sheet.columns[state_roles(sheet)[1]].name} is not the state of the next row, in "
            f"{broken.sum():,} of {len(broken):,} rows. "
            + ("The newest row seems to come first; reverse them" if is_reversed else cause)
            + f"; or, {AS_THEY_STAND}",
        )
    logger.warning(
        "Rows seem to be missing after %s. Episodes are parted at such gaps, %d in all.",
        sheet.place(int(broken.argmax())),
        broken.sum(),
    )
    return order.cut_after(broken)


def _would_chain(order: Order, broken: Array) -> bool:
    """Whether most broken episodes leave each state as often as they reach it, but for two ends."""
    rows = np.isin(order.episode, order.episode[broken])
    episode = np.tile(numbered(order.episode[rows]), 2)
    visit = numbered(episode, np.append(order.state[rows], order.next_state[rows]))
    excess = np.bincount(visit, np.repeat([1, -1], rows.sum()))
    loose = np.bincount(episode, np.abs(excess)[visit] / np.bincount(visit)[visit])
    return bool((loose < 2.5).mean() > 0.5)
