"""A log's formats: CSV, packed or not, NPZ, and Minari data sets."""

import csv
import gzip
from array import array
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from sonder_envs.errors import InputError
from sonder_envs.events import MOST_EVENTS
from sonder_envs.logs.columns import ENDINGS, MEANINGFUL, UNREAD, VIEWS, Column, Sheet, key_of
from sonder_envs.logs.minari_sets import minari_folder, read_minari
from sonder_envs.logs.room import require_room
from sonder_envs.table_files import (
    check_size,
    find_header,
    is_npz,
    load_arrays,
    open_npz,
    plain_errors,
    rows_after,
    unquoted,
)

NAMED_IN_HEADER = ("episode", "action")
LONGEST_CELL = 2**26
# What arrays are commonly called in an NPZ file.
ARRAY_NAMES = {
    "episode": ("episodes",),
    "agent": ("agents",),
    "state": ("states",),
    "next_state": ("next_states",),
    "observation": ("observations", "obs"),
    "next_observation": ("next_observations", "next_obs"),
    "action": ("actions", "acts"),
    "action_mask": ("action_masks",),
    "terminated": ("terminals", "terminations"),
    "truncated": ("timeouts", "truncations"),
    "done": ("dones",),
}


def is_log(path: str | Path) -> bool:
    """False for a game's recording, which has seeds and no states or observations.

    What is neither counts as a log, so that reading it says what is wrong.
    """
    path = Path(path).expanduser()
    try:
        with plain_errors():
            if is_npz(path):
                keys = _array_keys(list(_arrays_in(path)))
            else:
                with _open(path) as file:
                    keys = find_header(file, NAMED_IN_HEADER).keys
    except InputError:
        return True
    return "state" in keys or "observation" in keys or "seed" not in keys


def read_sheet(path: Path, with_views: bool = False) -> Sheet:
    """Errors name the place, but not the file. Beside states, VIEWS are read only if asked for."""
    with plain_errors():
        if folder := minari_folder(path):
            return read_minari(folder, only_discrete=not with_views)
        check_size(path.stat().st_size)
        return (_read_npz if is_npz(path) else _read_csv)(path, with_views)


def _open(path: Path, as_text: bool = True) -> Any:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    return opener(path, "rt", encoding="utf-8-sig", newline="") if as_text else opener(path, "rb")


def _kept(keys: Sequence[str], with_views: bool) -> dict[str, int]:
    """Where each column that is read stands."""
    unread = (*UNREAD, *(VIEWS if "state" in keys and not with_views else ()))
    kept = {key: place for place, key in enumerate(keys) if key not in unread}
    if len(kept) > MOST_EVENTS + len(MEANINGFUL):
        raise InputError(f"it has {len(kept):,} columns, and a log at most {MOST_EVENTS} events")
    if twice := [key for key in kept if keys.count(key) > 1]:
        raise InputError(f"two columns are named {twice[0]!r}")
    if "action" not in kept:
        raise InputError("it lacks action")
    if "state" not in kept and "observation" not in kept:
        raise InputError("it lacks state or observation, or else the seed of a game's recording")
    if not kept.keys() & {"episode", *ENDINGS}:
        raise InputError("it lacks episode, terminated and done, so nothing shows where play ended")
    return kept


def _measure(path: Path) -> tuple[int, int]:
    """Its lines and its unpacked bytes, which a gzip file states only modulo 4 GB."""
    lines = size = 0
    with _open(path, as_text=False) as file:
        for block in iter(partial(file.read, 2**24), b""):
            lines += max(block.count(b"\n"), block.count(b"\r"))
            try:
                check_size(size := size + len(block))
            except InputError:
                raise InputError("unpacked, it is over the limit of 2 GB") from None
    return lines, size


@contextmanager
def _long_cells() -> Iterator[None]:
    """A picture takes more than csv allows by default."""
    usual = csv.field_size_limit(LONGEST_CELL)
    try:
        yield
    finally:
        csv.field_size_limit(usual)


def _read_csv(path: Path, with_views: bool) -> Sheet:
    rows, size = _measure(path)
    with _open(path) as file, _long_cells():
        header, lines = find_header(file, NAMED_IN_HEADER), array("q")
        reader = rows_after(header, file)
        try:
            cells = next(csv.reader([header.text], delimiter=header.separator))
            names = [unquoted(name) for name in cells]
            kept = _kept([key_of(name) for name in names], with_views)
            require_room(rows, len(kept), size)
            columns: list[tuple[int, dict[str, int], array[int]]] = [
                (place, {}, array("i")) for place in kept.values()
            ]
            named = max(place for place, name in enumerate(names) if name) + 1
            for row in reader:
                if not "".join(row).strip() or row == cells:
                    continue
                if len(row) < named or "".join(row[len(names) :]).strip():
                    raise InputError(f"it has {len(row)} cells, and the header {named}")
                for place, texts, codes in columns:
                    codes.append(texts.setdefault(row[place], len(texts)))
                lines.append(header.line + reader.line_num)
        except (InputError, csv.Error) as error:
            raise InputError(f"line {header.line + reader.line_num}: {error}") from None
    read = [Column(np.asarray(codes), list(texts)) for _, texts, codes in columns]
    return Sheet(dict(zip(kept, read, strict=True)), lambda row: f"line {lines[row]}")


def _arrays_in(path: Path) -> dict[str, int]:
    """The bytes of each."""
    with open_npz(path) as archive:
        members = (each for each in archive.infolist() if each.filename.endswith(".npy"))
        return {each.filename.removesuffix(".npy"): each.file_size for each in members}


def _array_keys(names: Sequence[str]) -> list[str]:
    keys = [key_of(name) for name in names]
    for key, others in ARRAY_NAMES.items():
        if key not in keys and (found := [other for other in others if other in keys]):
            keys[keys.index(found[0])] = key
    return keys


def _read_npz(path: Path, with_views: bool) -> Sheet:
    sizes = _arrays_in(path)
    names = list(sizes)
    kept, columns = _kept(_array_keys(names), with_views), {}
    require_room(0, 0, sum(sizes.values()))
    keys = sorted(kept, key=lambda key: key != "episode")
    shaped = [names[kept[key]] for key in keys if key in VIEWS]
    arrays = load_arrays(path, [names[kept[key]] for key in keys], "biufU", shaped)
    for key, values in zip(keys, arrays, strict=True):
        require_room(len(values), len(kept), sum(sizes.values()))
        columns[key] = Column(np.arange(len(values)), values) if key in VIEWS else Column.of(values)
    return Sheet(columns, lambda row: f"index {row}")
