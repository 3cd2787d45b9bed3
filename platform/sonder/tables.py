"""The one table: for pages, the terminal, notebooks, LaTeX, CSV and pandas. In each, users' text
stays text."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from html import escape
from typing import TYPE_CHECKING, Any, Literal, Self

from sonder.terminal import columns_on_screen, say, table_text
from sonder.text import as_text

if TYPE_CHECKING:
    import pandas

Mark = Literal["", "best", "good", "bad"]
# In characters. A wider table goes on in a second one beneath, so that no column is cut off.
PAGE_WIDTH = 130
# On a phone, each row of a table with more columns becomes a list.
PHONE_COLUMNS = 3
LATEX_MARK = "% From Sonder. It needs \\usepackage{booktabs}."
LATEX = str.maketrans(
    {letter: f"\\{letter}" for letter in "&%$#_{}"}
    # At the start of a row, these would be read as arguments of the line break before it.
    | {letter: f"{{{letter}}}" for letter in "[*"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$", "\n": " "}
)


class Cell(str):
    """Text that knows its figure: a number, or an estimate with `mean`, `low` and `high`."""

    value: Any
    mark: Mark
    link: str

    def __new__(cls, text: str, value: Any = None, mark: Mark = "", link: str = "") -> Self:
        cell = super().__new__(cls, text)
        cell.value, cell.mark, cell.link = value, mark, link
        return cell


@dataclass(frozen=True, repr=False)
class Table:
    """The first `text_columns` name a row and are set left. The rest hold figures."""

    headers: Sequence[str]
    rows: Sequence[Sequence[Any]]
    text_columns: int = 1
    title: str = ""
    """It also names the table's file. A page has headings of its own, and leaves it out."""
    note: str = ""

    def show(self) -> None:
        say(repr(self))

    def __repr__(self) -> str:
        parts = self._fitting(columns_on_screen())
        texts = [table_text(part.headers, part._texts(), part.text_columns) for part in parts]
        return "\n".join(filter(None, [self.title, *texts, self.note and f"{self.note}\n"]))

    def _repr_html_(self) -> str:
        return f"<p><b>{escape(self.title)}</b></p>" * bool(self.title) + self.__html__()

    def __html__(self) -> str:
        note = f'<p class="note">{escape(self.note)}</p>\n' * bool(self.note)
        return "".join(part._html() for part in self._fitting(PAGE_WIDTH)) + note

    def latex(self) -> str:
        """A `tabular` for the booktabs package, with the best figures in bold. One that is too
        wide for a page goes on in a second."""
        comments = [f"% {' '.join(text.split())}\n" for text in (self.title, self.note) if text]
        parts = "\\par\\medskip\n".join(part._tabular() for part in self._fitting(PAGE_WIDTH))
        return "".join([f"{LATEX_MARK}\n", *comments, parts])

    def _tabular(self) -> str:
        def line(row: Sequence[Any]) -> str:
            return " & ".join(_latex(cell, n >= self.text_columns) for n, cell in enumerate(row))

        columns = ("l" * self.text_columns).ljust(len(self.headers), "r")
        head = " & ".join(_latex(header, False) for header in self.headers)
        body = [rf"{line(row)} \\" for row in self.rows]
        lines = [r"\toprule", rf"{head} \\", r"\midrule", *body, r"\bottomrule"]
        begin, end = rf"\begin{{tabular}}{{{columns}}}", r"\end{tabular}"
        return "\n".join([begin, *lines, end, ""])

    def csv(self) -> str:
        text = io.StringIO()
        csv.writer(text).writerows(map(_csv_cell, row) for row in (self.headers, *self.rows))
        return text.getvalue()

    def frame(self) -> "pandas.DataFrame":
        """The figures unrounded. An estimate `x` takes the columns `x`, `x low` and `x high`."""
        import pandas

        columns = [
            pandas.Series(values, name=name)
            for place, header in enumerate(self.headers)
            for name, values in _numbers(header, [row[place] for row in self.rows])
        ]
        return pandas.concat(columns, axis=1)

    def _texts(self) -> list[list[str]]:
        return [[_text(cell) for cell in row] for row in self.rows]

    def _fitting(self, width: int) -> Iterator["Table"]:
        """Its columns of figures in as few tables as fit, each with all the columns of text.

        Those after the first leave out the rows that have no figure in them.
        """
        columns = zip(self.headers, *self._texts(), strict=True)
        widths = [3 + max(map(len, column)) for column in columns]
        names, parts = list(range(self.text_columns)), [list[int]()]
        room = max(width - sum(widths[: self.text_columns]), width // 2)
        for place in range(self.text_columns, len(widths)):
            if parts[-1] and sum(widths[n] for n in (*parts[-1], place)) > room:
                parts.append([])
            parts[-1].append(place)
        for part in parts:
            headers, *rows = ([row[n] for n in names + part] for row in (self.headers, *self.rows))
            if part is not parts[0]:
                rows = [row for row in rows if any(map(_text, row[self.text_columns :]))]
            yield replace(self, headers=headers, rows=rows)

    def _html(self) -> str:
        kinds = [
            "" if n < self.text_columns else ' class="number"' for n in range(len(self.headers))
        ]
        columns = list(zip(map(escape, self.headers), kinds, strict=True))
        head = "".join(f'<th scope="col"{kind}>{header}</th>' for header, kind in columns)
        body = "".join(
            "<tr>"
            + "".join(
                f'<td{kind} data-column="{header}">{_html(cell)}</td>'
                for (header, kind), cell in zip(columns, row, strict=True)
            )
            + "</tr>\n"
            for row in self.rows
        )
        style = ' class="listed"' * (len(columns) > PHONE_COLUMNS)
        return (
            f"<table{style}>\n<thead><tr>{head}</tr></thead>\n<tbody>\n{body}</tbody>\n</table>\n"
        )


def _text(cell: Any) -> str:
    return "" if cell is None else f"{cell:.4g}" if isinstance(cell, float) else as_text(cell)


def _html(cell: Any) -> str:
    text = escape(_text(cell))
    if not isinstance(cell, Cell):
        return text
    if cell.link:
        return f'<a href="{escape(cell.link)}">{text}</a>'
    # A narrow column breaks the line before the interval, and not inside it.
    text = re.sub(r"\(\S+ to \S+\)|± [\d.]+", r'<span class="interval">\g<0></span>', text)
    return f'<b class="{cell.mark}">{text}</b>' if cell.mark else text


def _latex(cell: Any, is_figure: bool) -> str:
    text = re.sub(r"-(?=-)", "-{}", _text(cell).translate(LATEX))
    if is_figure:
        text = re.sub(r"(?<!\w)-(?=\d)", "$-$", text)
    return rf"\textbf{{{text}}}" if isinstance(cell, Cell) and cell.mark == "best" else text


def _numbers(header: str, cells: Sequence[Any]) -> Iterator[tuple[str, list[Any]]]:
    values = [(c.value if isinstance(c, Cell) and not c.link else c) for c in cells]
    values = [(str(value) or None) if isinstance(value, str) else value for value in values]
    keys = {key for value in values if isinstance(value, Mapping) for key in value}
    if "mean" not in keys:
        yield header, values
        return
    for key in filter(keys.__contains__, ("mean", "low", "high", "basis")):
        column = [value.get(key) if isinstance(value, Mapping) else None for value in values]
        column = [float("nan") if each is None and key != "basis" else each for each in column]
        yield header if key == "mean" else f"{header} {key}", column


def _csv_cell(value: Any) -> str:
    """A spreadsheet would run text that starts as a formula does."""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return "" if value is None else as_text(value)
