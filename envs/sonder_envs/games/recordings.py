"""Recorded play. A file holds seeds and actions; playing them again gives all that was seen."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sonder_envs.arrays import Array
from sonder_envs.errors import InputError, unknown
from sonder_envs.exports import make_room
from sonder_envs.games.game import Game, load_game
from sonder_envs.games.moves import Moves, game_rollout
from sonder_envs.games.recording_files import Episode, Table, read_table, recording_bytes
from sonder_envs.games.symbols import ACTIONS
from sonder_envs.resources import spare_memory
from sonder_envs.rollout import Rollout
from sonder_envs.spec import EnvSpec
from sonder_envs.table_files import naming

if TYPE_CHECKING:
    from sonder_envs.games.engine import Engine

PIECE_BYTES = 2**24


class SeatMoves(NamedTuple):
    """One seat's moves, [moves, ...], each field as in `Moves` and from that seat's side."""

    episode: Array
    observation: Array
    legal: Array
    action: Array
    after: Array
    stepped_on: Array
    events: Array


@dataclass(frozen=True)
class Recording:
    game: Game
    rollout: Rollout
    """One world, with `moves`. An episode that was left unfinished ends as if truncated.

    Moves ahead of the learner's first have a row of their own, in which its action is -1.
    """
    episode: Array
    """[rounds]: each row's episode, counted from 0."""

    def moves_of(self, agent: str) -> SeatMoves:
        if agent not in self.game.names:
            raise unknown("agent", agent, self.game.names)
        seat, moves = self.game.names.index(agent), self.rollout.moves
        assert isinstance(moves, Moves)
        rows = np.flatnonzero(moves.action[:, 0, seat] >= 0)
        own = (rows, 0, seat)
        return SeatMoves(
            self.episode[rows],
            moves.observation[own],
            moves.legal[own],
            moves.action[own],
            moves.after[*own, seat],
            moves.stepped_on[own],
            moves.events[*own, seat],
        )


def write_recording(
    path: str | PathLike[str], game: Game | str | PathLike[str], episodes: Iterable[Episode]
) -> None:
    """Each episode is its seed and every seat's actions, in the order of play."""
    path = Path(path).expanduser()
    content = recording_bytes(load_game(game, winnable=False), episodes, path)
    path.write_bytes(make_room(path, content))


def read_recording(path: str | PathLike[str], game: Game | str | PathLike[str]) -> Recording:
    table, engine = _open(path, game)
    with naming(path):
        return _play_again(table, engine, range(len(table.firsts)))


def read_in_pieces(
    path: str | PathLike[str], game: Game | str | PathLike[str]
) -> Iterator[Recording]:
    """A few whole episodes at a time, for a file whose observations would fill the memory.

    The file is parsed at once. A move that cannot be played is refused when its piece is reached.
    """
    table, engine = _open(path, game)
    moves = max(1, PIECE_BYTES * len(engine.game.names) // game_rollout(engine.task, 1, 1).nbytes)
    _, cuts = np.unique(table.firsts // moves, return_index=True)

    def piece(episodes: tuple[int, int]) -> Recording:
        with naming(path):
            return _play_again(table, engine, range(*episodes))

    return map(piece, pairwise([*cuts, len(table.firsts)]))


def _open(path: str | PathLike[str], game: Game | str | PathLike[str]) -> tuple[Table, "Engine"]:
    game = load_game(game, winnable=False)
    with naming(path):
        table = read_table(Path(path).expanduser(), game)
    # A file that does not parse is refused without waiting for Numba.
    from sonder_envs.games.engine import Engine

    return table, Engine(game)


def _play_again(table: Table, engine: "Engine", chosen: range) -> Recording:
    from sonder_envs.games import replay

    game, span = engine.game, table.moves_in(chosen)
    seats, actions = table.seats[span], table.actions[span]
    starts = np.zeros(len(actions), bool)
    starts[table.firsts[chosen.start : chosen.stop] - span.start] = True
    opens_row = starts | (seats == game.learner)
    rounds = int(opens_row.sum())
    _check_memory(engine.task, rounds)
    episodes, rows = starts.cumsum() + (chosen.start - 1), opens_row.cumsum() - 1
    rollout = game_rollout(engine.task, rounds, 1)
    steps, moves = rollout.steps, rollout.moves
    recorded = (table.seeds, episodes, rows, seats, actions)
    fault, move = replay.replay(engine.rules, engine.worlds, engine.cells, *recorded, steps, moves)
    if fault != replay.SOUND:
        world, seat = engine.worlds[0], seats[move]
        x, y = game.layout.position(int(world["cell"][seat]))
        problem = {
            replay.OUT_OF_TURN: f"it is the turn of {game.names[world['turn']]!r}, "
            f"not of {game.names[seat]!r}",
            replay.BLOCKED: f"{game.names[seat]!r} cannot go {ACTIONS[actions[move]]} "
            f"from row {y + 1}, column {x + 1} of {game.name}",
            replay.PAST_THE_END: f"in {game.name}, this episode ended with the move before",
        }
        raise InputError(f"{table.place(span.start + move)}: {problem[fault]}")
    for field in ("observation", "legal", "action"):
        getattr(steps, field)[:] = getattr(moves, field)[:, :, game.learner]
    return Recording(game, rollout, episodes[opens_row])


def _check_memory(task: EnvSpec, rounds: int) -> None:
    needed = rounds * game_rollout(task, 1, 1).nbytes
    if needed > (free := spare_memory()):
        raise InputError(
            f"its {rounds:,} rounds need {needed / 2**30:.1f} GB of memory, "
            f"and {free / 2**30:.1f} GB is free"
        )
