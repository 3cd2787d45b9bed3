"""What recordings and logs share: CSV as spreadsheets save it, Parquet, and NPZ without pickles.

Errors name the place, but not the file.
"""

import csv
import itertools
import lzma
import tarfile
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TextIO, TypeAlias, TypeGuard

import numpy as np

from sonder_envs.arrays import Array
from sonder_envs.errors import InputError

if TYPE_CHECKING:
    import pandas

Source: TypeAlias = "str | PathLike[str] | pandas.DataFrame | Mapping[str, Any]"
"""A file, a DataFrame, or arrays by name."""

MAX_BYTES = 2 * 2**30
# A spreadsheet may put a title, or the name of its separator, above the header.
HEADER_LINES, LONGEST_HEADER = 20, 2**20
SEPARATORS = ",;\t"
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
    except (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError) as error:
        raise InputError(f"the file is damaged: {error}") from None
    except UnicodeDecodeError:
        raise InputError(
            "not UTF-8 text; save it as CSV UTF-8, or as .parquet or .npz under such a name"
        ) from None


def is_file(source: Source) -> TypeGuard[str | PathLike[str]]:
    return isinstance(source, str | PathLike)


def title_of(source: Source) -> str:
    if is_file(source):
        return str(Path(source).expanduser())
    return "the arrays" if isinstance(source, Mapping) else f"the {type(source).__name__}"


@contextmanager
def naming(source: Source) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{title_of(source)}: {error}") from None


def is_npz(path: Path) -> bool:
    return path.suffix.lower() == ".npz"


def is_parquet(path: Path) -> bool:
    """A folder of such files is one table, as is pandas' example `df.parquet.gzip`."""
    return path.is_dir() or bool({".parquet", ".pq"} & {each.lower() for each in path.suffixes})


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


@contextmanager
def open_text(path: Path) -> Iterator[Any]:
    """Unpacked as pandas would unpack a file of that name."""
    from pandas.io.common import get_handle

    try:
        handles = get_handle(path.absolute(), "r", encoding="utf-8-sig", compression="infer")
    except (ValueError, ImportError, RuntimeError) as error:
        raise InputError(f"it cannot be unpacked: {error}") from None
    with handles:
        yield handles.handle


def measure_text(path: Path) -> tuple[int, int]:
    """Its lines and its unpacked size, for which a packed file's own word cannot be taken."""
    check_size(path.stat().st_size)
    lines, size, last = 0, 0, b"\n"
    with open_text(path) as file:
        for block in iter(partial(file.buffer.read, 2**24), b""):
            lines, last = lines + (block.count(b"\n") or block.count(b"\r")), block[-1:]
            if (size := size + len(block)) > MAX_BYTES:
                raise InputError("unpacked, it is over the limit of 2 GB")
    return lines + (last not in b"\r\n"), size


def first_lines(file: TextIO) -> Iterator[tuple[int, str]]:
    """Those among which the header is, with their numbers."""
    lines = iter(partial(file.readline, LONGEST_HEADER), "")
    return enumerate(itertools.islice(lines, HEADER_LINES), start=1)


def find_header(file: TextIO, columns: Sequence[str]) -> Header:
    """Reads up to the first line that names all of `columns`."""
    best: list[str] = []
    for number, line in first_lines(file):
        for separator in SEPARATORS:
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


def array_sizes(path: Path) -> dict[str, int]:
    """The bytes of each array in an NPZ file."""
    with open_npz(path) as archive:
        members = (each for each in archive.infolist() if each.filename.endswith(".npy"))
        return {each.filename.removesuffix(".npy"): each.file_size for each in members}


def load_array(path: Path, name: str) -> Array:
    with open_npz(path) as archive:
        if f"{name}.npy" not in archive.namelist():
            raise InputError(f"the array {name!r} is missing")
        with archive.open(f"{name}.npy") as member:
            return np.lib.format.read_array(member, allow_pickle=False)


@contextmanager
def open_parquet(path: Path) -> Iterator[Any]:
    """As a pyarrow data set, of which only the footers have been read."""
    import pyarrow
    import pyarrow.dataset

    path.stat()
    try:
        yield pyarrow.dataset.dataset(path.absolute(), format="parquet", partitioning="hive")
    except InputError:
        raise
    except (pyarrow.ArrowException, ValueError, TypeError, KeyError) as error:
        raise InputError(f"not readable as Parquet: {error}") from None


def measure_parquet(path: Path) -> tuple[int, int]:
    """Its rows and its unpacked size. A value counts as a byte at least, however it is coded."""
    with open_parquet(path) as table:
        footers = [part.metadata for part in table.get_fragments()]
    groups = [each.row_group(n) for each in footers for n in range(each.num_row_groups)]
    chunks = [group.column(n) for group in groups for n in range(group.num_columns)]
    check_size(size := sum(max(each.total_uncompressed_size, each.num_values) for each in chunks))
    values = sum(each.num_values for each in chunks)
    return sum(each.num_rows for each in footers), max(size, 8 * values)


def read_parquet(path: Path) -> "pandas.DataFrame":
    import pandas
    import pyarrow

    def plain(field: Any) -> Any:
        """A library's own type may run its code, and Ray's for objects would unpickle them."""
        if getattr(field.type, "extension_name", "pandas.").startswith("pandas."):
            return field
        return pyarrow.field(field.name, field.type.storage_type)

    with open_parquet(path) as table:
        # Spelled out, a long text that is stored once and recurs would fill the memory.
        coded = pyarrow.dictionary(pyarrow.int32(), pyarrow.string())
        stored = next(iter(table.get_fragments())).physical_schema
        texts = [each.name for each in stored if each.type in ("string", "large_string")]
        fields = [f.with_type(coded) if f.name in texts else plain(f) for f in table.schema]
        schema = pyarrow.schema(fields, table.schema.metadata)
        return pandas.read_parquet(path.absolute(), "pyarrow", schema=schema, read_dictionary=texts)
