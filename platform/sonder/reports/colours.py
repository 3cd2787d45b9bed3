"""Colours that read on a light page and a dark one. A method has the same one on every page."""

import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.colors import to_hex, to_rgb

from sonder_policies.settings import METHODS
from sonder_policies.tabular.settings import RULES

PAPER, INK, FAINT, GRID, WASH = "#ffffff", "#1c2430", "#566173", "#e6e9ee", "#f3f5f8"
IN_THE_DARK = {PAPER: "#14181f", INK: "#e3e8ef", FAINT: "#a3adbd", GRID: "#2f3743", WASH: "#1d232c"}
GREY = "#8a94a3"
# The first six are Okabe and Ito's, which stay distinct under the common kinds of colour blindness.
COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"),
    *("#999933", "#8e63ce", "#a9745b", "#44bbaa", "#d1365f", "#7cb518"),
)
BASELINES = ("selfish", "none")
DASHES: tuple[Any, ...] = ("-", (0, (4, 1.5)), (0, (1, 1)), (0, (5, 1, 1, 1)))
# Toward white if above 0, and toward black if below.
SHADES = (0, 0.45, -0.3, 0.25, -0.15, 0.6, -0.4)


class Style(NamedTuple):
    colour: str
    dashes: Any


def colour_of(method: str) -> str:
    """Of a training method or a sharing rule. A user's own goes by its name."""
    if method in BASELINES:
        return GREY
    for family in (METHODS, RULES):
        if method in family:
            place = [name for name in family if name not in BASELINES].index(method)
            return COLOURS[place % len(COLOURS)]
    return COLOURS[zlib.crc32(method.encode()) % len(COLOURS)]


def styles_of(methods: Sequence[str]) -> list[Style]:
    """For the rows of one chart. A colour that comes again has another shade, and other dashes."""
    colours, styles = [colour_of(method) for method in methods], []
    for place, colour in enumerate(colours):
        repeat = colours[:place].count(colour)
        shade, rgb = SHADES[repeat % len(SHADES)], np.array(to_rgb(colour))
        shaded = to_hex(tuple(rgb + abs(shade) * ((shade > 0) - rgb)))
        styles.append(Style(shaded, DASHES[repeat % len(DASHES)]))
    return styles
