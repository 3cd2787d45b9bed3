"""`sonder film`."""

from typing import Annotated

from typer import Argument

import sonder
from sonder.commands.options import Policies, Trust, parse_policies, whole_option
from sonder.terminal import say


def film(
    source: Annotated[str, Argument(metavar="GAME|DIR", help="A game, or a finished run.")],
    out: Annotated[str, Argument(metavar="FILE", help="The .gif to write.")],
    other: Policies = None,
    seed: Annotated[int, whole_option("The episode's seed.")] = 0,
    rounds: Annotated[int, whole_option("Stop after this many rounds.")] = 250,
    pixels: Annotated[int, whole_option("The most for the map's longer side.")] = 400,
    trust: Trust = None,
) -> None:
    """Write an episode as a GIF."""
    others = parse_policies(other)
    path = sonder.film(
        source, out, others=others, seed=seed, rounds=rounds, pixels=pixels, trust=trust or ()
    )
    say(f"Film: {path}")
