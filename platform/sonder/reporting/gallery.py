"""A page's pictures, and the PDF of each chart."""

import itertools
import re

from matplotlib.figure import Figure as Chart

from sonder.pages.plots import inline_image, pdf_bytes


class Gallery:
    """If it `exports`, `pdfs` gathers the charts by file name."""

    image = staticmethod(inline_image)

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
