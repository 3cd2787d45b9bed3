"""A recording's file formats: CSV, NPZ and Parquet. Each is a table with a row for every move."""

import csv
import io
import itertools
import re
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import numpy as np

from sonder_envs.arrays import Array
from sonder_envs.errors import InputError, unknown
from sonder_envs.games.game import Game
from sonder_envs.table_files import (
    Source,
    as_cell,
    changes,
    check_size,
    find_header,
    is_file,
    is_npz,
    is_parquet,
    load_array,
    measure_parquet,
    measure_text,
    open_text,
    plain_errors,
    read_parquet,
    rows_after,
)

COLUMNS = ("episode", "seed", "agent", "action")
BLOCK = 2**15


class Episode(NamedTuple):
    seed: int
    actions: Sequence[int]
    """Every seat's, in the order of play."""


class Table(NamedTuple):
    firsts: Array
    """[episodes]: the index of each episode's first move."""
    seeds: Array
    seats: Array
    """[moves]"""
    actions: Array
    lines: Array | None
    """[moves], for a CSV file."""

    def place(self, move: int) -> str:
        return f"index {move}" if self.lines is None else f"line {self.lines[move]}"

    def moves_in(self, episodes: range) -> slice:
        stop = self.firsts[episodes.stop] if episodes.stop < len(self.firsts) else len(self.seats)
        return slice(self.firsts[episodes.start], stop)


def recording_bytes(game: Game, episodes: Iterable[Episode], path: Path) -> bytes:
    """What a file of that name holds: NPZ if the name ends so, and otherwise CSV."""
    episodes, content = [_checked(each, len(game.actions)) for each in episodes], io.BytesIO()
    if is_npz(path):
        np.savez_compressed(content, **_columns(episodes, len(game.names)))  # type: ignore[arg-type]
        return content.getvalue()
    names = [as_cell(name) for name in game.names]
    text = io.TextIOWrapper(content, "utf-8", newline="")
    writer = csv.writer(text)
    writer.writerow(COLUMNS)
    for number, (seed, actions) in enumerate(episodes, start=1):
        moves = zip(itertools.cycle(names), actions)
        writer.writerows((number, seed, name, game.actions[action]) for name, action in moves)
    text.flush()
    return content.getvalue()


def _checked(episode: Episode, choices: int) -> Episode:
    seed, actions = episode
    if strays := set(actions) - set(range(choices)):
        raise InputError(f"an action is 0 to {choices - 1}, not {strays.pop()!r}")
    return Episode(_number("seed", str(seed)), actions)


def _columns(episodes: list[Episode], seats: int) -> dict[str, Array]:
    lengths = np.array([len(episode.actions) for episode in episodes], int)
    turns = (itertools.islice(itertools.cycle(range(seats)), length) for length in lengths)
    return {
        "episode": np.arange(1, len(episodes) + 1, dtype=np.uint32).repeat(lengths),
        "seed": np.array([episode.seed for episode in episodes], np.uint64).repeat(lengths),
        "agent": np.fromiter(itertools.chain.from_iterable(turns), np.uint8),
        "action": np.fromiter(itertools.chain(*(each.actions for each in episodes)), np.uint8),
    }


def read_table(source: Source, game: Game) -> Table:
    """Errors name the place, but not the file."""
    with plain_errors():
        if not is_file(source):
            table = _read_arrays(_flat(partial(_column, source)), game)
        elif is_npz(path := Path(source).expanduser()):
            check_size(path.stat().st_size)
            table = _read_arrays(_flat(partial(load_array, path)), game)
        elif is_parquet(path):
            measure_parquet(path)
            table = _read_arrays(_flat(partial(_column, read_parquet(path))), game)
        else:
            measure_text(path)
            with open_text(path) as file:
                table = _read_csv(file, game)
    if not len(table.actions):
        raise InputError("it holds no moves")
    return table._replace(seats=_seats(table.seats, table.firsts, len(game.names)))


def _whole(text: str) -> int | None:
    """A spreadsheet may show 12 as 12.00."""
    found = re.fullmatch(r"([0-9]{1,20})(?:[.,]00?)?", text.strip())
    return int(found[1]) if found else None


def _number(what: str, text: str) -> int:
    if (number := _whole(text)) is None or number >= 2**64:
        raise InputError(f"the {what} must be plain digits, below 2**64, not {text!r:.40}")
    return number


def _named(names: Sequence[str], text: str) -> int | None:
    for spell in (str, as_cell, lambda name: name.strip().casefold()):
        for index, name in enumerate(names):
            if spell(name) in (text, text.strip(), text.strip().casefold()):
                return index
    numbers, number = list(map(_whole, names)), _whole(text)
    return numbers.index(number) if number is not None and number in numbers else None


def _choice(what: str, names: Sequence[str], text: str) -> int:
    """The index of one of `names`, given by that name or by number."""
    if (index := _named(names, text)) is not None:
        return index
    if (number := _whole(text)) is None:
        raise unknown(what, text[:40], names)
    if number >= len(names):
        raise InputError(f"{what} {number} is out of range; they run from 0 to {len(names) - 1}")
    return number


def _readings(names: Sequence[str], text: str) -> int:
    """An agent's seat if numbers are names, and if they are seats, as two digits of one number."""
    by_name, number = _choice("agent", names, text), _whole(text)
    return by_name * len(names) + (by_name if number is None or number >= len(names) else number)


def _seats(readings: Array, firsts: Array, count: int) -> Array:
    """Where agents have numbers for names, the whole column is read in the way that keeps longest
    to the order of play. If both keep to it throughout, they are the same."""

    def moves_in_turn(seats: Array) -> int:
        due = (np.roll(seats, 1) + 1) % count
        due[firsts] = 0
        return int(np.append(seats != due, True).argmax())

    return max(np.divmod(readings, count), key=moves_in_turn)


def _read_csv(file: TextIO, game: Game) -> Table:
    """Its `seats` are still `_readings`, as are those of `_read_arrays`."""
    header = find_header(file, COLUMNS)
    places = [header.keys.index(column) for column in COLUMNS]
    episode_at, seed_at, agent_at, action_at = places
    reader = rows_after(header, file)
    seat_of = cache(partial(_readings, game.names))
    action_of = cache(partial(_choice, "action", game.actions))
    firsts, seeds, lines = array("q"), array("Q"), array("I")
    seats, actions = array("b"), array("b")
    width, label, heading = max(places) + 1, None, None
    try:
        for row in reader:
            if len(row) < width or (row[episode_at], row[seed_at]) != heading:
                if not "".join(row).strip():
                    continue
                for column, place in zip(COLUMNS, places, strict=True):
                    if place >= len(row) or not row[place].strip():
                        raise InputError(f"the {column} is missing")
                heading, seed = (row[episode_at], row[seed_at]), _number("seed", row[seed_at])
                if label != (label := _number("episode", row[episode_at])):
                    firsts.append(len(actions))
                    seeds.append(seed)
                elif seed != seeds[-1]:
                    raise InputError("the seed changes within an episode")
            seats.append(seat_of(row[agent_at]))
            actions.append(action_of(row[action_at]))
            lines.append(header.line + reader.line_num)
    except (InputError, csv.Error) as error:
        raise InputError(f"line {header.line + reader.line_num}: {error}") from None
    return Table(*map(np.asarray, (firsts, seeds, seats, actions, lines)))


def _column(frame: Any, name: str) -> Array:
    """Of a DataFrame or its index, or of a dict of arrays."""
    index: Any = getattr(frame, "index", None)
    levels = {key: index.get_level_values(key) for key in getattr(index, "names", ()) if key}
    found = [each for key, each in (levels | dict(frame)).items() if str(key).lower() == name]
    if not found:
        raise InputError(f"the column {name!r} is missing")
    values = np.asarray(found[0])
    return values.astype(str) if values.dtype == object else values


def _flat(load: Callable[[str], Array]) -> Iterator[Array]:
    """One array at a time, since each may be far larger than all that is kept of it."""
    length = None
    for column in COLUMNS:
        values = load(column)
        if values.ndim != 1 or values.dtype.kind not in "iufU" or not values.itemsize:
            found = f"{values.dtype} of shape {values.shape}"
            raise InputError(f"{column} must be a flat array of numbers or text, not {found}")
        if len(values) != (length := len(values) if length is None else length):
            raise InputError(f"{column} has {len(values)} entries, but {COLUMNS[0]} {length}")
        yield values


def _read_arrays(columns: Iterator[Array], game: Game) -> Table:
    starts = changes(_converted(next(columns), partial(_number, "episode"), np.uint64))
    seeds = _converted(next(columns), partial(_number, "seed"), np.uint64)
    if (changed := np.flatnonzero(changes(seeds) & ~starts)).size:
        raise InputError(f"index {changed[0]}: the seed changes within an episode")
    seeds = seeds[starts]
    seats = _converted(next(columns), partial(_readings, game.names), np.int8)
    actions = _converted(next(columns), partial(_choice, "action", game.actions), np.int8)
    return Table(np.flatnonzero(starts), seeds, seats, actions, None)


def _converted(values: Array, convert: Callable[[str], int], dtype: type) -> Array:
    """Each distinct value is read as a CSV cell would be, in the order of first appearance."""
    converted: Array = np.empty(len(values), dtype)
    for first in range(0, len(values), BLOCK):
        block = values[first : first + BLOCK]
        distinct, firsts, inverse = np.unique(block, return_index=True, return_inverse=True)
        numbers: Array = np.zeros(len(distinct), dtype)
        for index in np.argsort(firsts):
            try:
                numbers[index] = convert(str(distinct[index]))
            except InputError as error:
                raise InputError(f"index {first + firsts[index]}: {error}") from None
        converted[first : first + BLOCK] = numbers[inverse]
    return converted
