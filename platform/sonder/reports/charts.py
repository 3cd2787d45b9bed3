"""Charts in one style, as images inside a page or as PDF."""

import base64
import io
import math
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure as Chart
from matplotlib.rcsetup import cycler
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from sonder.reports.colours import COLOURS, GRID, IN_THE_DARK, INK, PAPER
from sonder.reports.fonts import use_fonts_that_cover
from sonder.runs.estimates import SHARES, Estimate

# In inches: it fills a phone's screen, or a column of a paper, with text that can be read.
WIDTH = 4.2
RATE_AXIS = (-0.02, 1.02)
MOST_SEEDS_DRAWN = 30
INKED = ("text.color", "axes.edgecolor", "axes.labelcolor", "xtick.color", "ytick.color")
STYLE: dict[Any, Any] = {
    # Names come from users, and a pair of dollar signs in one is not a formula.
    "text.parse_math": False,
    "text.usetex": False,
    **dict.fromkeys(INKED, INK),
    **dict.fromkeys(("figure.facecolor", "axes.facecolor"), PAPER),
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "font.size": 9,
    "grid.color": GRID,
    "legend.frameon": False,
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "sonder",
}
DARK_STYLE = "<style>@media (prefers-color-scheme: dark) {{{}}}</style>".format(
    "".join(
        f'[style*="{paint}: {light}"] {{{paint}: {dark} !important}}'
        for light, dark in IN_THE_DARK.items()
        for paint in ("fill", "stroke")
    )
).encode()


class Picture(NamedTuple):
    name: str
    """Of its PDF."""
    chart: Chart
    description: str
    """For a reader who cannot see it."""
    caption: str = ""

    @property
    def source(self) -> str:
        return inline_image(self.chart)


@contextmanager
def drawing(width: float, height: float) -> Iterator[Chart]:
    """A new chart, sized in inches. Draw inside the block: text takes its style when made.

    What is drawn in `INK`, `PAPER`, `FAINT`, `GRID` or `WASH` changes with a dark page.
    """
    with matplotlib.rc_context(STYLE):
        yield Chart(figsize=(width, height), layout="constrained")


def label_log_axis(axis: Axis) -> None:
    """Plain numbers on a logarithmic axis, whose usual labels are formulas."""
    axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axis.set_minor_formatter(NullFormatter())


def draw_interval(
    axes: Axes,
    row: float,
    value: Estimate,
    colour: str,
    marker: str = "",
    limits: tuple[float, float] = (-math.inf, math.inf),
) -> None:
    """A horizontal line, with the mean as `marker`. An arrowhead shows where `limits` cut it."""
    (least, most), mean = limits, value["mean"]
    low, high = (mean if end is None else end for end in (value["low"], value["high"]))
    left, right = (min(max(end, least), most) for end in (low, high))
    axes.hlines(row, left, right, color=colour, lw=1 if marker else 0.6, zorder=4)
    for is_cut, end, head in ((low < least, least, "<"), (high > most, most, ">")):
        if is_cut:
            axes.plot(end, row, head, color=colour, ms=4, clip_on=False, zorder=5)
    if marker and least <= mean <= most:
        axes.plot(mean, row, marker, color=colour, ms=4.5, zorder=5)


def dot_plot(rows: Sequence[tuple[str, Estimate, str]], metric: str, title: str = "") -> Chart:
    """For each label, estimate and colour: the mean and its interval, over its seeds as dots."""
    labels = [textwrap.fill(label, 24, break_on_hyphens=False, max_lines=4) for label, *_ in rows]
    lines = max(label.count("\n") + 1 for label in labels)
    with drawing(WIDTH, 0.8 + 0.2 * bool(title) + (0.1 + 0.15 * lines) * len(rows)) as chart:
        axes = chart.subplots()
        for row, (_, value, colour) in enumerate(rows):
            seeds = [each for each in value["per_seed"] if each is not None]
            if 1 < len(seeds) <= MOST_SEEDS_DRAWN:
                axes.plot(seeds, [row] * len(seeds), ".", color=colour, alpha=0.5)
            draw_interval(axes, row, value, colour, marker="D")
        axes.set_yticks(range(len(rows)), labels)
        axes.set(ylim=(len(rows) - 0.5, -0.5), xlabel=metric, title=title)
        if metric in SHARES:
            axes.set_xlim(RATE_AXIS)
        axes.grid(axis="x")
    return chart


def pdf_bytes(chart: Chart) -> bytes:
    use_fonts_that_cover(chart)
    return _save(chart, format="pdf", metadata={"CreationDate": None, "Creator": "Sonder"})


def inline_image(content: Chart | bytes, media_type: str = "image/png") -> str:
    """A chart, or the bytes of an image file, as the `src` of an <img>."""
    if isinstance(content, Chart):
        blank = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        svg = _save(content, format="svg", metadata=blank)
        content, media_type = svg.replace(b"</svg>", DARK_STYLE + b"</svg>"), "image/svg+xml"
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def _save(chart: Chart, **options: Any) -> bytes:
    buffer = io.BytesIO()
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        chart.savefig(buffer, dpi=150, **options)
    return buffer.getvalue()
