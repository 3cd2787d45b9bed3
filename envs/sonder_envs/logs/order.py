"""Whose move each row of a log is, in which episode, and which row follows it."""

import logging
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from sonder_envs.arrays import Array
from sonder_envs.errors import InputError
from sonder_envs.logs.columns import COUNTERS, Sheet, amount_in, flag_in, label_in
from sonder_envs.table_files import changes

logger = logging.getLogger(__name__)
BLANK = -1


class Order(NamedTuple):
    """Each array has an entry for every row."""

    agents: dict[str, int]
    """Their codes in `agent`; empty if the log names none."""
    agent: Array
    episode: Array
    """No two agents share one."""
    action: Array
    """BLANK where a row gives only the state at which its episode ended."""
    following: Array
    """The row of the same agent's next move, or BLANK if its episode does not go on."""
    terminated: Array


def order_of(sheet: Sheet) -> Order:
    agents: dict[str, int] = {}
    label, action = coded(sheet, "episode", {}), coded(sheet, "action", {})
    if (action == BLANK).all():
        raise InputError("too short: it holds no moves")
    agent = coded(sheet, "agent", agents)
    for name, codes in (("episode", label), ("agent", agent)):
        sheet.fault((codes == BLANK) & (name in sheet.columns), f"the {name} is missing")
    cut, terminated = _flags(sheet, "truncated"), _flags(sheet, "terminated")
    done = _flags(sheet, "done")
    if "terminated" not in sheet.columns:
        terminated = done & ~cut

    order, following = np.argsort(agent, kind="stable"), np.full(len(agent), BLANK)
    starts = changes(agent[order]) | changes(label[order])
    ended = terminated | cut | done
    starts[1:] |= ended[order[:-1]] & (action[order[1:]] != BLANK)
    following[order[:-1]] = np.where(starts[1:], BLANK, order[1:])
    goes_on, episode = following != BLANK, np.empty_like(label)
    episode[order] = starts.cumsum() - 1

    sheet.fault(goes_on & (action == BLANK), "the action is missing")
    terminated |= goes_on & (action[following] == BLANK) & terminated[following]
    if not {"next_state", "next_observation"} & sheet.columns.keys():
        _check_counters(sheet, following)
        _check_sorted(sheet, ~goes_on & ~ended, label * (len(agents) + 1) + agent)
    return Order(agents, agent, episode, action, following, terminated)


def coded(sheet: Sheet, name: str, known: dict[str, int]) -> Array:
    """Labels that are not yet `known` are added to it."""
    if name not in sheet.columns:
        return np.full(sheet.rows, BLANK)
    labels = sheet.read(name, label_in)
    codes = [known.setdefault(label, len(known)) if label else BLANK for label in labels]
    _warn_of_twins(name, labels)
    return np.array(codes, int)[sheet.columns[name].codes]


def _warn_of_twins(name: str, labels: Iterable[str]) -> None:
    """They may be a slip in typing, or meant."""
    first: dict[str, str] = {}
    for label in labels:
        key = unicodedata.normalize("NFKC", label).casefold().rstrip(".")
        if (twin := first.setdefault(key, label)) != label:
            logger.warning("In the column %r, %r and %r are taken to differ.", name, twin, label)
            return


def _flags(sheet: Sheet, name: str) -> Array:
    if name not in sheet.columns:
        return np.zeros(sheet.rows, bool)
    return np.array(sheet.read(name, flag_in))[sheet.columns[name].codes]


def _check_counters(sheet: Sheet, following: Array) -> None:
    """Only the order of the rows says where a move led."""
    for name in COUNTERS:
        if name in sheet.columns:
            step = np.array(sheet.read(name, amount_in), float)[sheet.columns[name].codes]
            backward = (following != BLANK) & (step[following] < step)
            sheet.fault(backward, f"{name} falls after this row; sort the rows in order of play")


def _check_sorted(sheet: Sheet, breaks_off: Array, episode: Array) -> None:
    """Copies of an environment that are stepped together leave their episodes interleaved."""
    resumes = breaks_off.copy()
    resumes[len(episode) - 1 - np.unique(episode[::-1], return_index=True)[1]] = False
    if resumes.mean() > 0.5:
        sheet.fault(resumes, "this episode goes on after rows of another; sort the rows by episode")
