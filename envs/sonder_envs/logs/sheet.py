"""A log as columns of cells, whatever its format."""

import itertools
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple, TypeVar

import numpy as np

from sonder_envs.arrays import Array
from sonder_envs.errors import InputError
from sonder_envs.logs.columns import amount_in, is_absent, label_or_blank, text_of
from sonder_envs.logs.counting import firsts_of, numbered
from sonder_envs.logs.roles import Layout

# How RLlib's pickled, compressed arrays begin, in base64.
PICKLED = "BCJNG"
SAMPLE = 200

Meaning = TypeVar("Meaning")


class Column(NamedTuple):
    name: str
    codes: Array
    """[rows], into `cells`."""
    cells: Any
    """Each occurs in some row. They are texts, numbers, times, or observations of any shape."""

    @classmethod
    def of(cls, name: str, values: Any) -> "Column":
        """From an array or a pandas Series, whose missing values become blanks."""
        import pandas

        if values.ndim > 1 and values[:1].size > 1:
            codes = numbered(np.array([hash(row.tobytes()) for row in values]))
            return cls(name, codes, values[firsts_of(codes)])
        if is_array := isinstance(values, np.ndarray):
            values = values.reshape(len(values))
        try:
            codes, cells = pandas.factorize(values, use_na_sentinel=values.dtype.kind != "f")
        except (TypeError, ValueError, NotImplementedError):
            values = np.where(pandas.isna(values), "", np.asarray(values, object))
            codes = numbered(np.array([hash(fingerprint(cell)) for cell in values]))
            return cls(name, codes, values[firsts_of(codes)])
        cells = np.asarray(cells, "datetime64[us]" if cells.dtype.kind == "M" else None)
        if codes.min(initial=0) < 0:
            blank = cells.dtype.type("NaT") if cells.dtype.kind in "Mm" else np.array("", object)
            cells = np.append(cells, blank)
        elif not is_array and (missing := pandas.isna(cells)).any():
            cells = np.where(missing, "", cells.astype(object))
        return cls(name, codes % max(len(cells), 1), cells)

    def taken(self, rows: Array) -> "Column":
        codes = numbered(before := self.codes[rows])
        kept = before[firsts_of(codes)]
        cells = self.cells[kept] if hasattr(self.cells, "shape") else [self.cells[n] for n in kept]
        return Column(self.name, codes, cells)

    def numbers(self) -> Array:
        """[cells]: NaN for each that is no number."""
        with suppress(ValueError, TypeError, OverflowError):
            if (numbers := np.asarray(self.cells, float)).ndim == 1:
                return np.where(np.abs(numbers) <= 1e100, numbers, np.nan)
        numbers = np.full(len(self.cells), np.nan)
        for code, cell in enumerate(self.cells):
            if code == SAMPLE and np.isnan(numbers).all():
                break
            try:
                numbers[code] = amount_in(cell)
            except InputError:
                continue
        return numbers

    def is_blank(self) -> bool:
        return all(map(is_absent, self.cells))


def fingerprint(cell: Any) -> Hashable:
    """Equal for equal cells, and far quicker to make than a label."""
    if isinstance(cell, Mapping):
        return tuple((key, fingerprint(part)) for key, part in cell.items())
    if isinstance(cell, np.ndarray | np.number) and cell.dtype.kind in "biuf":
        return hash(cell.astype(float).tobytes())
    if isinstance(cell, list | tuple | np.ndarray):
        return tuple(map(fingerprint, cell))
    return cell if isinstance(cell, Hashable) else repr(cell)


class Sheet(NamedTuple):
    layout: Layout
    columns: dict[str, Column]
    """By role."""
    others: dict[str, Column]
    """By name: clocks, events, and the columns whose part is unknown."""
    place: Callable[[int], str]

    @property
    def rows(self) -> int:
        return len(self.columns["action"].codes)

    def fault(self, rows: Array, problem: str) -> None:
        """Refuses the first of the marked rows, if there is any."""
        if rows.any():
            raise InputError(f"{self.place(int(rows.argmax()))}: {problem}")

    def read(self, column: Column, meaning: Callable[[Any], Meaning]) -> list[Meaning]:
        """What each of the column's cells means."""
        meanings = []
        for code, cell in enumerate(column.cells):
            try:
                meanings.append(meaning(cell))
            except InputError as error:
                self.fault(column.codes == code, f"{column.name} {error}")
        return meanings

    def amounts(self, column: Column, moved: Array) -> Array:
        """[rows]. A blank is 0, and so is anything missing from a row that has not `moved`."""
        numbers = column.numbers()
        for code in np.flatnonzero(np.isnan(numbers)):
            cell, rows = column.cells[code], column.codes == code
            try:
                if not label_or_blank(cell):
                    # Beside written zeros, a blank is how pandas and spreadsheets save a NaN.
                    if (text := text_of(cell)) or (numbers == 0).any():
                        rows &= moved
                        raise InputError(f"is {text or 'missing'}")
                elif (amount := amount_in(cell)) is None:
                    raise InputError(f"must be a number, not {text_of(cell)!r:.40}")
                else:
                    numbers[code] = amount
            except InputError as error:
                self.fault(rows, f"{column.name} {error}")
        return np.nan_to_num(numbers)[column.codes]

    def taken(self, rows: Array) -> "Sheet":
        columns, others = (
            {key: column.taken(rows) for key, column in each.items()}
            for each in (self.columns, self.others)
        )
        return Sheet(self.layout, columns, others, lambda row: self.place(int(rows[row])))


def sheet_of(layout: Layout, read: Iterable[Column], place: Callable[[int], str]) -> Sheet:
    """From the layout's `wanted` columns."""
    named = {column.name: column for column in read}
    sheet = Sheet(layout, {}, dict(named), place)
    for role, names in layout.roles.items():
        if role in ("clock", "ignore") or not (parts := [named[n] for n in names if n in named]):
            continue
        if role not in layout.said.columns and not _suits(role, parts[0]):
            continue
        sheet.columns[role] = parts[0] if len(parts) == 1 else _joined(sheet, parts)
        for name in set(names).difference(layout.said.events or ()):
            del sheet.others[name]
    for column in sheet.columns.values():
        for cell in itertools.islice(column.cells, 1):
            if isinstance(cell, str) and cell.startswith(PICKLED):
                raise InputError(
                    f"{column.name} holds pickles, which are never opened; have RLlib write it "
                    "with output_compress_columns=[]"
                )
    return sheet


def _suits(role: str, column: Column) -> bool:
    """RLlib leaves `agent_id` empty for a lone agent, and an `env` may be a task's name."""
    if role == "env":
        return not np.isnan(column.numbers()).any()
    return role != "agent" or not column.is_blank()


def _joined(sheet: Sheet, parts: Sequence[Column]) -> Column:
    """Such as a state from x and y. It is blank where a part is."""
    codes = numbered(*(part.codes for part in parts))
    rows = firsts_of(codes)
    labels = [
        np.array(sheet.read(each, label_or_blank), object)[each.codes[rows]] for each in parts
    ]
    cells = [f"({' '.join(each)})" if all(each) else "" for each in zip(*labels, strict=True)]
    return Column(" or ".join(part.name for part in parts), codes, cells)


def meaning_at(
    sheet: Sheet, role: str, meaning: Callable[[Any], Meaning]
) -> Callable[[int], Meaning | None]:
    """Reads one row's cell at a time, for a column whose meanings would fill the memory."""
    if (column := sheet.columns.get(role)) is None:
        return lambda row: None
    meaning_of = cache(lambda code: meaning(column.cells[code]))

    def read(row: int) -> Meaning:
        try:
            return meaning_of(column.codes[row])
        except InputError as error:
            raise InputError(f"{sheet.place(row)}: {column.name} {error}") from None

    return read
