"""Charts in one style, as images inside a page or as PDF."""

import base64
import io
import itertools
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure as Chart
from matplotlib.rcsetup import cycler
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from sonder.runs.estimates import Estimate

GRID = "#e6e9ee"
# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#f0e442", "#000000")

STYLE: dict[Any, Any] = {
    # Names come from users, and a pair of dollar signs in one is not a formula.
    "text.parse_math": False,
    "text.usetex": False,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "font.size": 9,
    "legend.frameon": False,
    "pdf.fonttype": 42,
}


@contextmanager
def drawing(width: float, height: float) -> Iterator[Chart]:
    """A new chart, sized in inches. Draw inside the block: text takes its style when made."""
    with matplotlib.rc_context(STYLE):
        yield Chart(figsize=(width, height), layout="constrained")


def label_log_axis(axis: Axis) -> None:
    """Plain numbers on a logarithmic axis, whose usual labels are formulas."""
    axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axis.set_minor_formatter(NullFormatter())


def draw_interval(
    axes: Axes, row: float, value: Estimate, colour: str, marker: str = "", least: float = -math.inf
) -> None:
    """A horizontal line, with the mean as `marker`. What is under `least` is drawn there."""
    if value["low"] is not None and value["high"] is not None:
        span = max(value["low"], least), max(value["high"], least)
        axes.hlines(row, *span, color=colour, lw=1 if marker else 0.6, zorder=4)
    if marker:
        axes.plot(max(value["mean"], least), row, marker, color=colour, ms=4.5)


def pdf_bytes(chart: Chart) -> bytes:
    return _save(chart, format="pdf", metadata={"CreationDate": None, "Creator": "Sonder"})


def inline_image(content: Chart | bytes, media_type: str = "image/png") -> str:
    """A chart, or the bytes of an image file, as the `src` of an <img>."""
    if isinstance(content, Chart):
        content = _save(content, format="png", dpi=150, metadata={"Software": None})
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


class Gallery:
    """A page's charts. If it `exports`, `pdfs` gathers them by file name."""

    def __init__(self, exports: bool) -> None:
        self.exports = exports
        self.pdfs: dict[str, bytes] = {}

    def chart(self, name: str, chart: Chart) -> str:
        """Returns the `src` of its image."""
        self.export(name, chart)
        return inline_image(chart)

    def export(self, name: str, chart: Chart) -> None:
        if self.exports:
            stem = re.sub(r"[^a-z0-9_]+", "-", name.lower()).strip("-")[:120]
            names = (f"{stem}-{n}.pdf" if n > 1 else f"{stem}.pdf" for n in itertools.count(1))
            self.pdfs[next(name for name in names if name not in self.pdfs)] = pdf_bytes(chart)


def _save(chart: Chart, **options: Any) -> bytes:
    buffer = io.BytesIO()
    with matplotlib.rc_context(STYLE):
        chart.savefig(buffer, **options)
    return buffer.getvalue()
