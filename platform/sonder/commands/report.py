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
        str | None, Option(metavar="DIR", help="Also write each chart there as PDF.")
    ] = None,
    latex: Annotated[
        str | None, Option(metavar="DIR", help="Also write each table there as LaTeX.")
    ] = None,
    trust: Trust = None,
) -> None:
    """Write one self-contained page about one run or several."""
    places = {"out": out, "baseline": baseline, "pdf": pdf, "latex": latex}
    say("\n".join(sonder.report(*runs, **places, trust=trust or ()).paths()))
