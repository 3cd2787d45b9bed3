"""What commands show in the terminal. Users' text is never read as markup.

Rich is imported on use, so that a mistake is answered at once.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any


def say(text: str = "") -> None:
    _print(text, soft_wrap=True)


def say_sentences(title: str, sentences: Iterable[str]) -> None:
    say("\n".join([title, "", *(f"  {sentence}" for sentence in sentences), ""]))


def show_table(headers: Sequence[str], rows: Iterable[Sequence[str]], title: str = "") -> None:
    from rich import box
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for header in headers:
        table.add_column(header, overflow="fold")
    for row in rows:
        table.add_row(*row)
    if title:
        say(title)
    _print(table)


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


def _print(content: Any, **options: Any) -> None:
    from rich.console import Console

    Console(markup=False, highlight=False, emoji=False).print(content, **options)
