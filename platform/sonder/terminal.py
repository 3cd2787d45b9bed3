"""What commands show in the terminal. Users' text is never read as markup.

Rich is imported on use, so that a mistake is answered at once.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any


def say(text: str = "") -> None:
    _console().print(text, soft_wrap=True)


def show_table(headers: Sequence[str], rows: Iterable[Sequence[str]], title: str = "") -> None:
    say("\n".join(filter(None, [title, table_text(headers, rows, len(headers))])))


def table_text(headers: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int) -> str:
    """As wide as the terminal at most. The columns after `text_columns` are set right."""
    from rich import box
    from rich.table import Table

    table, console = Table(box=box.SIMPLE_HEAD, pad_edge=False), _console(color_system=None)
    for place, header in enumerate(headers):
        side: Any = "left" if place < text_columns else "right"
        table.add_column(header, overflow="fold", justify=side)
    for row in rows:
        table.add_row(*row)
    with console.capture() as captured:
        console.print(table)
    return "\n".join(line.rstrip() for line in captured.get().splitlines())


def columns_on_screen() -> int:
    return _console().width


@contextmanager
def progress_bar(label: str, total: int, shown: bool = True) -> Iterator[Callable[[int], None]]:
    """Yields a function that takes how much of `total` is done."""
    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
    )
    with progress.Progress(
        *columns, console=Console(stderr=True), disable=not shown, refresh_per_second=4
    ) as bar:
        task = bar.add_task(label, total=total)
        yield lambda done: bar.update(task, completed=done)


def _console(**options: Any) -> Any:
    from rich.console import Console

    return Console(markup=False, highlight=False, emoji=False, force_jupyter=False, **options)
