"""Rendering a self-contained page. Every value is escaped, so users' text stays text."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined


def render_page(template: str, /, **values: Any) -> str:
    """`template` extends base.html, and fills its blocks `title` and `content`. The macros of
    parts.html are at hand."""
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    parts: Any = environment.get_template("parts.html").module
    return environment.get_template(template).render(
        values, table=parts.table, picture=parts.picture
    )
