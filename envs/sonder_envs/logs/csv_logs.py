"""A log in CSV, packed or not, as pandas, R and spreadsheets write it."""

import csv
import itertools
import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from sonder_envs.arrays import Array
from sonder_envs.errors import InputError
from sonder_envs.logs.columns import visible
from sonder_envs.logs.roles import ROLE_OF, Legend, key_of, layout_of, names_in
from sonder_envs.logs.room import require_room
from sonder_envs.logs.sheet import Column, Sheet, sheet_of
from sonder_envs.table_files import (
    HEADER_LINES,
    SEPARATORS,
    Header,
    first_lines,
    measure_text,
    open_text,
    rows_after,
)

LONGEST_CELL = 2**26


def header_of(path: Path, legend: Legend) -> Header:
    """The first line with the most names that are known. Its `keys` are as `names_in` gives."""
    said = [name for names in (legend.events or (), *legend.columns.values()) for name in names]
    known = {*ROLE_OF, *map(key_of, said), *map(key_of, ",".join(said).split(","))} - {""}

    def merit(header: Header) -> tuple[int, int]:
        found = len(known.intersection(map(key_of, header.keys)))
        # R parts names with spaces, but so does a title its words.
        is_prose = header.separator == " " and found < max(3, len(header.keys) / 4)
        return (0, 0) if is_prose else (found * (found > 1), len(header.keys) * (found < 2))

    with open_text(path) as file:
        lines = list(first_lines(file))
    headers = [
        Header(number, separator, text, names_in(_cells(text, separator)))
        for number, text in lines
        for separator in SEPARATORS + " "
    ]
    return max(headers, key=merit, default=Header(0, ",", "", []))


def _cells(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return []


def read_csv(path: Path, legend: Legend) -> Sheet:
    lines, size = measure_text(path)
    header = header_of(path, legend)
    if has_row_names := _has_row_names(path, header):
        header = header._replace(keys=names_in(["", *_cells(header.text, header.separator)]))
    layout = layout_of(header.keys, legend)
    require_room(lines, len(layout.wanted), size)
    cells = _parsed(path, header, layout.wanted, lines)
    columns = [Column.of(name, cells[header.keys.index(name)]) for name in layout.wanted]
    if len(rows := np.flatnonzero(~_is_filler(columns))) < len(cells[0]):
        columns = [column.taken(rows) for column in columns]

    def place(row: int) -> str:
        with closing(_rows(path, header)) as each:
            return f"line {next(itertools.islice(each, rows[row], None))[0]}"

    if has_row_names and len(columns[0].cells) < len(rows):
        width = len(header.keys)
        raise InputError(f"{place(0)}: it has {width} cells, and the header {width - 1}")
    return sheet_of(layout, columns, place)


def _has_row_names(path: Path, header: Header) -> bool:
    """R's write.table gives them no heading."""
    with closing(_rows(path, header)) as each:
        rows = [row for _, row in itertools.islice(each, HEADER_LINES) if row]
    return {len(row) for row in rows} == {len(header.keys) + 1} and any(row[-1] for row in rows)


def _parsed(path: Path, header: Header, wanted: Sequence[str], lines: int) -> list[Array]:
    """Each column's texts; of one that is not wanted, only their first bytes."""
    import pandas

    def parse(width: int) -> list[Array]:
        require_room(lines, width // 2)
        kinds = {n: object if key in wanted else "S1" for n, key in enumerate(header.keys)}
        with open_text(path) as file, warnings.catch_warnings():
            warnings.simplefilter("error", pandas.errors.ParserWarning)
            for _ in range(header.line):
                file.readline()
            frame = pandas.read_csv(
                file,
                sep=header.separator,
                names=range(width),
                index_col=False,
                dtype=dict.fromkeys(range(width), "S1") | kinds,
                na_filter=False,
                skip_blank_lines=False,
                skipinitialspace=True,
            )
        return [frame[n].to_numpy() for n in range(len(header.keys))]

    faults = (pandas.errors.ParserError, pandas.errors.ParserWarning)
    try:
        try:
            columns = parse(len(header.keys))
        except faults:
            return parse(_checked_width(path, header))
    except faults as error:
        raise InputError(f"not readable as CSV: {error}") from None
    # pandas fills a short row with blanks, and lets a stray quote swallow lines. Where the last
    # columns are all blank, the first rows show whether they were written.
    filled = (cells.astype(bool) for cells in reversed(columns))
    last = next((each for each in filled if each.any()), np.ones(0, bool))
    is_whole = last.all() and len(columns[0]) == lines - header.line
    _checked_width(path, header, HEADER_LINES if is_whole else None)
    return columns


def _checked_width(path: Path, header: Header, rows: int | None = None) -> int:
    """The most cells in a row, where all that are beyond the header's are empty."""
    widest = width = len(header.keys)
    named = max(n for n, key in enumerate(header.keys, 1) if not key.startswith("Unnamed: "))
    for line, row in itertools.islice(_rows(path, header), rows):
        if len(row) != width:
            extra = row if len(row) < named else row[width:]
            if "".join(extra).strip() and names_in(["", *row]) != header.keys:
                raise InputError(f"line {line}: it has {len(row)} cells, and the header {named}")
            widest = max(widest, len(row))
    return widest


def _rows(path: Path, header: Header) -> Any:
    """Each with its line, which pandas does not tell."""

    def rows() -> Iterator[tuple[int, list[str]]]:
        usual = csv.field_size_limit(LONGEST_CELL)
        with open_text(path) as file:
            reader = rows_after(header, itertools.islice(file, header.line, None))
            try:
                for row in reader:
                    yield header.line + reader.line_num, row
            except csv.Error as error:
                raise InputError(f"line {header.line + reader.line_num}: {error}") from None
            finally:
                csv.field_size_limit(usual)

    return rows()


def _is_filler(columns: Sequence[Column]) -> Array:
    """Blank rows, and the headers of files that were put end to end."""
    filler = np.ones(len(columns[0].codes), bool)
    for column in sorted(columns, key=lambda column: len(column.cells)):
        if filler.any():
            empty = [visible(cell) in ("", column.name) for cell in column.cells]
            filler &= np.array(empty, bool)[column.codes]
    return filler
