"""Fonts for the letters that Matplotlib's own lacks, such as Chinese ones. A PDF must hold them;
a page leaves that to the browser."""

import logging
from contextlib import suppress
from functools import cache

from matplotlib import font_manager
from matplotlib.figure import Figure as Chart
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

USUAL = "DejaVu Sans"

logger = logging.getLogger(__name__)


def use_fonts_that_cover(chart: Chart) -> None:
    texts = chart.findobj(Text)
    letters = {letter for text in texts for letter in text.get_text() if letter.isprintable()}
    usual = font_manager.get_font(font_manager.findfont(USUAL))
    if missing := frozenset(each for each in letters if not usual.get_char_index(ord(each))):
        for text in texts:
            text.set_fontfamily([USUAL, *_families_with(missing)])


@cache
def _families_with(missing: frozenset[str]) -> list[str]:
    families = []
    # Matplotlib's own list is cached on disk, and lacks any font that was installed since.
    for path in sorted(font_manager.findSystemFonts()):
        with suppress(OSError, RuntimeError, NotImplementedError):
            font = FT2Font(path)
            if font.scalable and (held := {c for c in missing if font.get_char_index(ord(c))}):
                font_manager.fontManager.addfont(path)
                families.append(font.family_name)
                if not (missing := missing - held):
                    return families
    logger.warning(
        "No font here has %s, so a PDF shows boxes for them. Install one that does, such as Noto "
        "Sans CJK, and run `sonder report --pdf` again.",
        " ".join(sorted(missing)[:8]),
    )
    return families
