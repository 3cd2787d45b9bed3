"""A log as play in an environment: `Rollout`s of one world, in the order of play."""

import logging
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np

from sonder_envs.arrays import Array
from sonder_envs.errors import InputError, unknown
from sonder_envs.games.recordings import PIECE_BYTES
from sonder_envs.logs.columns import label_in, visible
from sonder_envs.logs.counting import BLANK
from sonder_envs.logs.files import read_sheet
from sonder_envs.logs.fitting import Reader
from sonder_envs.logs.order import Order, order_of, state_roles
from sonder_envs.logs.reading import Play, play_in
from sonder_envs.logs.roles import Names, Roles, legend_of
from sonder_envs.logs.sheet import Sheet, meaning_at
from sonder_envs.rollout import Rollout
from sonder_envs.source import EnvSource
from sonder_envs.spec import EnvSpec
from sonder_envs.table_files import Source, naming
from sonder_envs.transitions import blank_rollout

logger = logging.getLogger(__name__)
View = tuple[Array, Array | None]


class RecordedPlay:
    """The file is parsed at once. An observation is checked when its piece is reached."""

    def __init__(self, log: Source, events: Names = None, columns: Roles = None) -> None:
        self._log, legend = log, legend_of(events, columns, with_views=True)
        with naming(log):
            self._sheet = read_sheet(log, legend)
            self._order = order_of(self._sheet)
        self._play = cache(partial(play_in, self._sheet, self._order))
        self._warned: set[str] = set()

    @property
    def agents(self) -> list[str]:
        """As the file names them, if it does."""
        return list(self._order.agents)

    def rollouts(self, source: EnvSource, agent: str) -> Iterator[Rollout]:
        """Every seat's moves. Those of a file that names no agent are taken to be `agent`'s.

        Rewards are 0, and the amounts of an event that the file has no column for are NaN. Where
        the file does not show what followed a move, the observation stays as it was.
        """
        task = source.task
        with naming(self._log):
            seats = _seats(self._sheet, self._order, task, agent)
            sheet, order, _ = play = self._play(tuple(map(visible, task.named_events)))
            reader, seats = Reader(source), seats[order.agent]
            column, amounts = sheet.columns["action"], self._amounts(play, task)
            actions = np.array(sheet.read(column, reader.action))[column.codes]
            moved = np.argsort(order.env, kind="stable")
            moved = moved[order.action[moved] != BLANK]
            rounds, ends = _rounds(order.episode[moved], seats[moved])
            size = max(1, PIECE_BYTES // blank_rollout(task, 1, 1).nbytes)
            for first in range(0, len(ends), size):
                span = slice(*np.searchsorted(rounds, [first, first + size]))
                rollout = blank_rollout(task, len(ends[first : first + size]), 1)
                rows, moves = moved[span], rollout.moves
                place = rounds[span] - first, 0, seats[rows]
                moves.action[place], moves.amounts[place] = actions[rows], amounts[rows]
                moves.terminated[place] = order.is_terminal[rows]
                for name, values in _views(play, reader, rows, actions).items():
                    getattr(moves, name)[place] = values
                for name in {*moves._fields} & {*rollout.steps._fields}:
                    getattr(rollout.steps, name)[:] = getattr(moves, name)[:, :, task.learner]
                rollout.steps.ended[:, 0] = ends[first : first + size]
                yield rollout

    def _amounts(self, play: Play, task: EnvSpec) -> Array:
        sheet, given, named = play.sheet, play.events, list(map(visible, task.named_events))
        for name in [name for name in given if name not in named]:
            if task.pays_by_event and name not in sheet.others:
                sheet.fault(given[name] != 0, str(unknown("event", name, named)))
            if name not in self._warned:
                logger.warning("The environment was not seen to report %r; it is left out.", name)
                self._warned.add(name)
        amounts = np.full((sheet.rows, len(named)), np.nan, np.float32)
        for column, name in enumerate(named):
            amounts[:, column] = given.get(name, 0 if "events" in sheet.columns else np.nan)
        return amounts


def _seats(sheet: Sheet, order: Order, task: EnvSpec, agent: str) -> Array:
    """By the agent's code."""
    names = [label_in(name) for name in task.agents]
    if not order.agents:
        return np.array([task.agents.index(agent)])
    for name, code in order.agents.items():
        if name not in names:
            sheet.fault(order.agent == code, str(unknown("agent", name, task.agents)))
    return np.array([names.index(n) for n in sorted(order.agents, key=order.agents.__getitem__)])


def _views(play: Play, reader: Reader, rows: Array, actions: Array) -> dict[str, list[Array]]:
    sheet, following = play.sheet, play.order.following
    now, then = (_view_reader(sheet, reader, prefix) for prefix in ("", "next_"))
    everything, found = np.ones(reader.actions, bool), []
    for row in rows.tolist():
        if (before := now(row)) is None:
            raise InputError(f"{sheet.place(row)}: the observation is missing")
        if (legal := before[1]) is None and reader.has_masks:
            raise InputError(
                f"{sheet.place(row)}: {reader.source.name} gives an action_mask, and this move "
                "has none; without it, a forbidden action would look like one that is shunned"
            )
        # In a parallel environment an empty mask means "not my turn", which is no choice.
        if legal is not None and not legal.any():
            legal = np.arange(reader.actions) == actions[row]
        later = now(following[row]) if following[row] != BLANK else None
        shown = then(row) if play.order.next_state[row] != BLANK else None
        after, ahead = shown or later or before
        ahead = later[1] if ahead is None and later else ahead
        masks = (everything if m is None or not m.any() else m for m in (legal, ahead))
        found.append((before[0], after, *masks))
    names = ("observation", "next_observation", "legal", "next_legal")
    return dict(zip(names, map(list, zip(*found, strict=True)), strict=True))


def _view_reader(sheet: Sheet, reader: Reader, prefix: str) -> Callable[[int], View | None]:
    """For a row, its observation and mask, or with the prefix "next_" those that followed."""
    role = prefix + "observation" if "observation" in sheet.layout.roles else ""
    view = meaning_at(sheet, role or state_roles(sheet)[bool(prefix)], reader.view)
    mask = meaning_at(sheet, f"{prefix}action_mask", reader.mask)

    @cache
    def read(row: int) -> Any:
        seen, given = view(row), mask(row)
        return seen and (seen[0], seen[1] if given is None else given)

    return read


def _rounds(episodes: Array, seats: Array) -> tuple[Array, Array]:
    """Each move's round, in which no seat moves twice; and whether each round ends an episode."""
    rounds, ends, moved, current = [], list[bool](), set[int](), dict[int, int]()
    for episode, seat in zip(episodes.tolist(), seats.tolist(), strict=True):
        is_new = current.setdefault(seat, episode) != episode
        if is_new or seat in moved or not ends:
            ends[-1:] = [is_new] * bool(ends)
            ends.append(True)
            moved.clear()
        if is_new:
            current = {seat: episode}
        moved.add(seat)
        rounds.append(len(ends) - 1)
    return np.array(rounds), np.array(ends)
