"""Matplotlib figures in one style, as images inside a page or as PDF."""

import base64
import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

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
def drawing(width: float, height: float) -> Iterator[Figure]:
    """A new figure, sized in inches. Draw inside the block: text takes its style when made."""
    with matplotlib.rc_context(STYLE):
        yield Figure(figsize=(width, height), layout="constrained")


def label_log_axis(axis: Axis) -> None:
    """Plain numbers on a logarithmic axis, whose usual labels are formulas."""
    axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axis.set_minor_formatter(NullFormatter())


def png_bytes(figure: Figure) -> bytes:
    return _save(figure, format="png", dpi=150, metadata={"Software": None})


def pdf_bytes(figure: Figure) -> bytes:
    return _save(figure, format="pdf", metadata={"CreationDate": None, "Creator": "Sonder"})


def inline_image(content: Figure | bytes, media_type: str = "image/png") -> str:
    """A figure, or the bytes of an image file, as the `src` of an <img>."""
    data = png_bytes(content) if isinstance(content, Figure) else content
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"


def _save(figure: Figure, **options: Any) -> bytes:
    buffer = io.BytesIO()
    with matplotlib.rc_context(STYLE):
        figure.savefig(buffer, **options)
    return buffer.getvalue()
