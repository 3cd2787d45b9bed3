"""The one table, for pages, the terminal and CSV files. In each, users' text stays text."""

import csv
import io
from collections.abc import Sequence
from typing import Any, NamedTuple

from sonder.terminal import show_table
from sonder.text import as_text


class Table(NamedTuple):
    """On a page, the first `text_columns` are set left, and the rest, which hold numbers, right."""

    headers: Sequence[str]
    rows: Sequence[Sequence[Any]]
    text_columns: int = 1

    def show(self, title: str = "") -> None:
        show_table(self.headers, self.rows, title)

    def csv(self) -> str:
        text = io.StringIO()
        csv.writer(text).writerows(map(_csv_cell, row) for row in (self.headers, *self.rows))
        return text.getvalue()


def _csv_cell(value: Any) -> str:
    """A spreadsheet would run text that starts as a formula does."""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return "" if value is None else as_text(value)
