"""`sonder report`."""

from typing import Annotated

from typer import Argument, Option

import sonder
from sonder.commands.options import Trust
from sonder.terminal import say


def report(
    runs: Annotated[list[str], Argument(metavar="DIR...", help="Run, sweep or study folders.")],
    out: Annotated[
        str | None,
        Option(
            metavar="FILE",
            help="By default report.html: in DIR, or here for several.",
        ),
    ] = None,
    baseline: Annotated[
        str | None, Option(help="A method or a run folder to compare with.  [default: selfish]")
    ] = None,
    pdf: Annotated[
        str | None, Option(metavar="DIR", help="Also write each figure there as PDF.")
    ] = None,
    trust: Trust = None,
) -> None:
    """Write one self-contained page about one run or several."""
    result = sonder.report(*runs, out=out, baseline=baseline, pdf=pdf, trust=trust or ())
    say(f"Report:  {result.path}")
    if result.pdfs:
        say(f"Figures: {result.pdfs[0].parent} ({len(result.pdfs)} PDF files)")
