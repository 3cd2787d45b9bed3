"""What recordings and logs share: CSV as spreadsheets save it, and NPZ without pickles.

Errors name the place, but not the file.
"""

import csv
import itertools
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import numpy as np

from sonder_envs.arrays import Array
from sonder_envs.errors import InputError

MAX_BYTES = 2 * 2**30
# A spreadsheet may put a title, or the name of its separator, above the header.
HEADER_LINES = 20
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


class Header(NamedTuple):
    line: int
    separator: str
    text: str
    keys: list[str]
    """The names of the columns, in lower case."""


@contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(error.strerror or str(error)) from None
    except (EOFError, zlib.error) as error:
        raise InputError(f"the file is damaged: {error}") from None
    except UnicodeDecodeError:
        raise InputError("not UTF-8 text; save it as CSV UTF-8") from None


@contextmanager
def naming(path: str | PathLike[str]) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{Path(path).expanduser()}: {error}") from None


def is_npz(path: Path) -> bool:
    return path.suffix.lower() == ".npz"


def as_cell(name: str) -> str:
    """An apostrophe keeps a spreadsheet from running a name as a formula."""
    return f"'{name}" if name.startswith(FORMULA_STARTS) else name


def check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{size / 2**30:.1f} GB is over the limit of 2 GB")


def changes(values: Array) -> Array:
    """Where each run of equal values starts."""
    starts = np.ones(len(values), bool)
    starts[1:] = values[1:] != values[:-1]
    return starts


def unquoted(name: str) -> str:
    return name.strip().strip("\"'").strip()


def find_header(file: TextIO, columns: Sequence[str]) -> Header:
    """Reads up to the first line that names all of `columns`."""
    best: list[str] = []
    for number, line in enumerate(itertools.islice(file, HEADER_LINES), start=1):
        for separator in ",;\t":
            keys = [unquoted(name).lower() for name in line.split(separator)]
            if all(column in keys for column in columns):
                if twice := [column for column in columns if keys.count(column) > 1]:
                    raise InputError(f"line {number}: two columns are named {twice[0]!r}")
                return Header(number, separator, line, keys)
            best = max(best, [column for column in columns if column in keys], key=len)
    missing = ", ".join(column for column in columns if column not in best)
    raise InputError(f"the header needs the columns {', '.join(columns)}, and lacks {missing}")


def rows_after(header: Header, lines: Any) -> Any:
    return csv.reader(lines, delimiter=header.separator, skipinitialspace=True, strict=True)


@contextmanager
def open_npz(path: Path) -> Iterator[zipfile.ZipFile]:
    damage = (ValueError, EOFError, MemoryError, OverflowError, RuntimeError, SyntaxError)
    try:
        with zipfile.ZipFile(path) as archive:
            check_size(sum(member.file_size for member in archive.infolist()))
            yield archive
    except InputError:
        raise
    except (*damage, TypeError, zipfile.BadZipFile, zlib.error, tokenize.TokenError) as error:
        raise InputError(f"not a readable NPZ file: {error}") from None


def load_arrays(
    path: Path, columns: Sequence[str], kinds: str = "iufU", shaped: Sequence[str] = ()
) -> Iterator[Array]:
    """Arrays of one length, one at a time. All but the `shaped` ones are flat."""
    length = None
    for column in columns:
        with open_npz(path) as archive:
            if f"{column}.npy" not in archive.namelist():
                raise InputError(f"the array {column!r} is missing")
            with archive.open(f"{column}.npy") as member:
                values = np.lib.format.read_array(member, allow_pickle=False)
        is_table = values.ndim == 1 or (values.ndim > 1 and column in shaped)
        if not is_table or values.dtype.kind not in kinds or not values.itemsize:
            found = f"{values.dtype} of shape {values.shape}"
            raise InputError(f"{column} must be a flat array of numbers or text, not {found}")
        if len(values) != (length := len(values) if length is None else length):
            raise InputError(f"{column} has {len(values)} entries, but {columns[0]} {length}")
        yield values
