"""Rendering a self-contained page. Every value is escaped, so users' text stays text."""

import itertools
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from sonder.reports.charts import Picture, pdf_bytes
from sonder.tables import Table

FIGURE = Markup('<figure><img class="chart" src="{}" alt="{}">{}</figure>\n')
CAPTION = Markup("<figcaption>{}</figcaption>")


@dataclass
class Page:
    """It gathers each chart and table as the template shows it, so an export leaves none out."""

    html: str = ""
    pictures: list[Picture] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    overflow: Iterable[Picture] = ()
    """Those that it has no room for. A generator draws them only if they are exported."""

    def pdfs(self) -> dict[str, bytes]:
        """By file name."""
        pictures = itertools.chain(self.pictures, self.overflow)
        return _named(((each.name, pdf_bytes(each.chart)) for each in pictures), ".pdf")

    def latex(self) -> dict[str, bytes]:
        """The tables that have a title, by file name."""
        return _named(((t.title, t.latex().encode()) for t in self.tables if t.title), ".tex")


def render_page(template: str, /, **values: Any) -> Page:
    """`template` extends base.html, and fills its blocks `title` and `content`. It shows a `Table`
    with `table(...)`, and a `Picture` with `picture(...)`."""
    page = Page()

    def table(shown: Table) -> Markup:
        page.tables.append(shown)
        return Markup(shown)

    def picture(shown: Picture) -> Markup:
        page.pictures.append(shown)
        caption = CAPTION.format(shown.caption) if shown.caption else ""
        return FIGURE.format(shown.source, shown.description, caption)

    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page.html = environment.get_template(template).render(values, table=table, picture=picture)
    return page


def _named(contents: Iterable[tuple[str, bytes]], suffix: str) -> dict[str, bytes]:
    files: dict[str, bytes] = {}
    for name, content in contents:
        words = re.sub(r"\W+", "-", name.lower()).strip("-")
        stem = words.encode()[:120].decode(errors="ignore")
        names = (f"{stem}-{n}{suffix}" if n > 1 else stem + suffix for n in itertools.count(1))
        files[next(name for name in names if name not in files)] = content
    return files
