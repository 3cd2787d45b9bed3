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
from sonder_envs.games.game import Game, load_game
from sonder_envs.games.moves import Moves, blank_moves, game_rollout
from sonder_envs.games.outcomes import add_team_outcomes
from sonder_envs.games.recording_files import Episode, Table, read_table, recording_bytes
from sonder_envs.games.symbols import FLOOR
from sonder_envs.resources import spare_memory
from sonder_envs.rollout import Rollout, blank_steps
from sonder_envs.spec import EnvSpec
from sonder_envs.table_files import Source, naming
from sonder_envs.writing import export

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

    Moves ahead of the learner's first have a row of their own, in which its action is -1. Where
    moves are simultaneous, a row is a round, and `moves` are `Transitions`.
    """
    episode: Array
    """[rounds]: each row's episode, counted from 0."""

    def moves_of(self, agent: str) -> SeatMoves:
        if agent not in self.game.names:
            raise unknown("agent", agent, self.game.names)
        seat, moves = self.game.names.index(agent), self.rollout.moves
        if not isinstance(moves, Moves):
            return self._rounds_of(seat)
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

    def _rounds_of(self, seat: int) -> SeatMoves:
        grid, place = self.rollout.task.grid, self.rollout.task.grid.position
        rows = {name: column[:, 0] for name, column in self.rollout.transitions(seat)[0].items()}
        before, after = rows["observation"], rows["next_observation"]
        aimed = before[:, place : place + 2] + np.array(grid.steps)[rows["action"]]
        has_arrived = (after[:, place : place + 2] == aimed).all(1)
        entered = np.where(has_arrived, self.rollout.effects(seat)[0]["stepped_on"][:, 0], FLOOR)
        happened = self.rollout.moves.amounts[:, 0, seat] > 0
        events = happened @ (1 << np.arange(happened.shape[1], dtype=np.uint32))
        return SeatMoves(
            self.episode, before, rows["legal"], rows["action"], after, entered, events
        )


def write_recording(
    path: str | PathLike[str], game: Game | str | PathLike[str], episodes: Iterable[Episode]
) -> None:
    """Each episode is its seed and every seat's actions, in the order of play."""
    path = Path(path).expanduser()
    export(path, recording_bytes(load_game(game, winnable=False), episodes, path))


def read_recording(path: Source, game: Game | str | PathLike[str]) -> Recording:
    table, engine = _open(path, game)
    with naming(path):
        return _play_again(table, engine, range(len(table.firsts)))


def read_in_pieces(path: Source, game: Game | str | PathLike[str]) -> Iterator[Recording]:
    """A few whole episodes at a time, for a file whose observations would fill the memory.

    The file is parsed at once. A move that cannot be played is refused when its piece is reached.
    """
    table, engine = _open(path, game)
    moves = max(1, PIECE_BYTES * len(engine.game.names) // _blank(engine.task, 1).nbytes)
    _, cuts = np.unique(table.firsts // moves, return_index=True)

    def piece(episodes: tuple[int, int]) -> Recording:
        with naming(path):
            return _play_again(table, engine, range(*episodes))

    return map(piece, pairwise([*cuts, len(table.firsts)]))


def _open(path: Source, game: Game | str | PathLike[str]) -> tuple[Table, "Engine"]:
    game = load_game(game, winnable=False)
    with naming(path):
        table = read_table(path, game)
    # A file that does not parse is refused without waiting for Numba.
    from sonder_envs.games.engine import Engine

    return table, Engine(game)


def _play_again(table: Table, engine: "Engine", chosen: range) -> Recording:
    rollout, episodes = (_at_once if engine.simultaneous else _in_turns)(table, engine, chosen)
    if engine.game.has_team:
        ended, outcome = rollout.steps.ended, rollout.steps.outcome
        outcome[ended] = add_team_outcomes(engine.task, outcome[ended])
    return Recording(engine.game, rollout, episodes)


def _in_turns(table: Table, engine: "Engine", chosen: range) -> tuple[Rollout, Array]:
    from sonder_envs.games import replay

    game, span = engine.game, table.moves_in(chosen)
    seats, actions = table.seats[span], table.actions[span]
    starts = np.zeros(len(actions), bool)
    starts[table.firsts[chosen.start : chosen.stop] - span.start] = True
    opens_row = starts | (seats == game.learner)
    rounds = int(opens_row.sum())
    _check_memory(engine.task, rounds)
    episodes, rows = starts.cumsum() + (chosen.start - 1), opens_row.cumsum() - 1
    rollout = _blank(engine.task, rounds)
    steps, moves = rollout.steps, rollout.moves
    recorded = (table.seeds, episodes, rows, seats, actions)
    fault, move = replay.replay(engine.rules, engine.worlds, engine.cells, *recorded, steps, moves)
    if fault != replay.SOUND:
        raise _refusal(table, engine, fault, span.start + move, engine.worlds["turn"][0])
    for field in ("observation", "legal", "action"):
        getattr(steps, field)[:] = getattr(moves, field)[:, :, game.learner]
    return rollout, episodes[opens_row]


def _at_once(table: Table, engine: "Engine", chosen: range) -> tuple[Rollout, Array]:
    """A last round in which not all have chosen was never played, and has no row."""
    from sonder_envs.games import replay

    seats, most = len(engine.game.names), engine.game.file.max_rounds
    spans = [table.moves_in(range(episode, episode + 1)) for episode in chosen]
    lengths = [min((span.stop - span.start) // seats, most) for span in spans]
    _check_memory(engine.task, sum(lengths))
    rollout, rows = _blank(engine.task, sum(lengths)), iter(range(sum(lengths)))
    for episode, span, length in zip(chosen, spans, lengths, strict=True):
        due = np.arange(span.stop - span.start) % seats
        for move in np.flatnonzero(table.seats[span] != due)[:1]:
            raise _refusal(table, engine, replay.OUT_OF_TURN, span.start + move, due[move])
        engine.reset(table.seeds[episode : episode + 1])
        views = engine.observe_all()
        for number, first in enumerate(range(span.start, span.start + length * seats, seats)):
            actions = table.actions[first : first + seats]
            for seat in np.flatnonzero(~views[1][range(seats), 0, actions])[:1]:
                raise _refusal(table, engine, replay.BLOCKED, first + seat, seat)
            engine.worlds["truncated"] = number + 1 == length
            views = engine.play_round(
                actions[:, None], views, rollout.steps, rollout.moves, next(rows)
            )
        if len(due) > most * seats:
            raise _refusal(table, engine, replay.PAST_THE_END, span.start + most * seats, 0)
    return rollout, np.repeat(chosen, lengths)


def _refusal(table: Table, engine: "Engine", fault: int, move: int, turn: int) -> InputError:
    from sonder_envs.games import replay

    game, seat = engine.game, table.seats[move]
    x, y = game.layout.position(int(engine.worlds["cell"][0, seat]))
    problem = {
        replay.OUT_OF_TURN: f"it is the turn of {game.names[turn]!r}, not of {game.names[seat]!r}",
        replay.BLOCKED: f"{game.names[seat]!r} cannot go {game.actions[table.actions[move]]} "
        f"from row {y + 1}, column {x + 1} of {game.name}",
        replay.PAST_THE_END: f"in {game.name}, this episode ended with the move before",
    }
    return InputError(f"{table.place(move)}: {problem[fault]}")


def _blank(task: EnvSpec, rounds: int) -> Rollout:
    """Moves in turn are kept as `Moves`, however many seats learn."""
    if task.grid.seats:
        return game_rollout(task, rounds, 1)
    return Rollout(task, blank_steps(task, rounds, 1), blank_moves(task, rounds, 1))


def _check_memory(task: EnvSpec, rounds: int) -> None:
    needed = rounds * _blank(task, 1).nbytes
    if needed > (free := spare_memory()):
        raise InputError(
            f"its {rounds:,} rounds need {needed / 2**30:.1f} GB of memory, "
            f"and {free / 2**30:.1f} GB is free"
        )
