"""Rendering a self-contained page. Every value is escaped, so users' text stays text."""

from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from sonder.runs.figures import format_figure


def render_page(package: str, template: str, /, **values: Any) -> str:
    """Renders `template` from the templates/ folder of `package`.

    It extends "base.html", fills the blocks `title` and `content`, and may import the macros
    `table` and `picture` from "parts.html". The filter `figure` formats a mean and its interval.
    """
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader("sonder.pages")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["figure"] = format_figure
    return environment.get_template(template).render(values)
