"""`sonder crossplay`."""

from typing import Annotated

from typer import Argument, Option

import sonder
from sonder.commands.options import Trust, whole_option


def crossplay(
    runs: Annotated[list[str], Argument(metavar="DIR...", help="Finished runs of one game.")],
    partner: Annotated[
        list[str] | None,
        Option(metavar="POLICY", help="One more partner, such as a script; repeatable."),
    ] = None,
    episodes: Annotated[int, whole_option("Episodes for each seed and partner.")] = 200,
    trust: Trust = None,
) -> None:
    """Set each run's agent beside partners that it did not train with."""
    sonder.crossplay(*runs, partners=partner or (), episodes=episodes, trust=trust or ()).show()
