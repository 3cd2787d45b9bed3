"""Pairing each seat's decisions with what came of them, in many worlds."""

import numpy as np

from sonder_envs.arrays import Array
from sonder_envs.rollout import Steps, Views
from sonder_envs.transitions import Transitions

OPEN, LATEST = 0, 1
OF_STEPS = [name for name in Steps._fields if name in Transitions._fields]

Place = tuple[Array, Array]
"""Worlds, and a seat in each."""


class Ledger:
    """Row OPEN of `table` holds each seat's open decision. The rows from LATEST on hold those that
    it completed in this round, the latest first.

    Where a seat completes more than there are rows, the earliest hands its reward and its events
    on to the next, so that their totals are kept.
    """

    def __init__(self, table: Transitions) -> None:
        self.table, self.slots = table, len(table.action) - 1

    def begin_round(self) -> None:
        done = np.nonzero(self.table.action[LATEST:] >= 0)
        for column in self.table:
            column[LATEST:][done] = 0
        self.table.action[LATEST:] = -1

    def arrive(self, place: Place, observation: Array, legal: Array, **outcome: Array) -> None:
        """Completes the open transitions there, with `outcome`'s fields, and opens the next."""
        table, is_open = self.table, self.table.action[OPEN][place] >= 0
        moved = slice(None) if is_open.all() else is_open
        done = place[0][moved], place[1][moved]
        owed = self._make_room(done)
        for column in (table.observation, table.legal, table.action):
            column[LATEST][done] = column[OPEN][done]
        for name, values in (
            outcome | {"next_observation": observation, "next_legal": legal}
        ).items():
            getattr(table, name)[LATEST][done] = values[moved]
        for column, spot, values in owed:
            column[-1][spot] += values
        table.observation[OPEN][place], table.legal[OPEN][place] = observation, legal
        table.action[OPEN][place] = -1

    def write_moves(self, moves: Transitions, row: int) -> None:
        for column, source in zip(moves, self.table, strict=True):
            column[row * self.slots : (row + 1) * self.slots] = source[:OPEN:-1]

    def write_views(self, views: Views, row: int, rounds: int) -> None:
        """The first frame of each. They may have room for only the latest, of the first seat."""
        slots, _, seats, _ = np.floor_divide(views.observation.shape, (rounds, 1, 1, 1))
        for name, column in views._asdict().items():
            frames = getattr(self.table, name)[slots:OPEN:-1, :, :seats]
            column[row * slots : (row + 1) * slots, ..., : frames.shape[-1]] = frames

    def write_steps(self, steps: Steps, row: int, seat: int) -> None:
        """Where the seat completed nothing, as one of a team may, the step is a blank last one."""
        for name in OF_STEPS:
            getattr(steps, name)[row] = getattr(self.table, name)[LATEST, :, seat]
        if (idle := steps.action[row] < 0).any():
            steps.action[row, idle] = 0
            for column in (steps.legal, steps.next_legal, steps.terminated):
                column[row, idle] = True

    def _make_room(self, done: Place) -> list[tuple[Array, Place, Array]]:
        """Returns what the transitions that drop out had earned."""
        table = self.table
        if not (again := table.action[LATEST][done] >= 0).any():
            return []
        twice = done[0][again], done[1][again]
        owed = [(column, twice, column[-1][twice]) for column in (table.reward, table.amounts)]
        for column in table:
            column[LATEST + 1 :, *twice] = column[LATEST:-1, *twice]
        return owed
