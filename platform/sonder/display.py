"""How every result shows itself, in a terminal and in a notebook."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from html import escape
from typing import TYPE_CHECKING

from sonder.tables import Table
from sonder.terminal import say

if TYPE_CHECKING:
    import pandas

Part = str | Table


class Displayed(ABC):
    """A result that prints as tables. A dataclass needs `repr=False` to inherit that."""

    @abstractmethod
    def parts(self) -> Iterable[Part]:
        """Its lines of text and its tables, in the order in which they are read."""

    @property
    def tables(self) -> list[Table]:
        """Those that it prints. Each has `frame()` and `latex()`."""
        return [part for part in self.parts() if isinstance(part, Table)]

    def frame(self) -> "pandas.DataFrame":
        """Its main figures, unrounded."""
        return self.tables[0].frame()

    def latex(self) -> str:
        """Every table, as a `tabular` for the booktabs package."""
        return "\n".join(table.latex() for table in self.tables)

    def show(self) -> None:
        """Prints what its command does."""
        say(repr(self))

    def __repr__(self) -> str:
        return "\n".join(map(str, self.parts()))

    def _repr_html_(self) -> str:
        return "\n".join(
            part._repr_html_()
            if isinstance(part, Table)
            else f'<p style="white-space: pre-wrap">{escape(part.strip())}</p>'
            for part in self.parts()
        )


def quoted(title: str, sentences: Iterable[str]) -> str:
    return "\n".join([title, "", *(f"  {sentence}" for sentence in sentences), ""])
