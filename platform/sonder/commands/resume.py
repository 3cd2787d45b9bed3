"""`sonder resume`."""

from typing import Annotated

from typer import Argument

import sonder
from sonder.commands.options import Address, Cores, Trust, whole_option
from sonder.commands.sweep import show


def resume(
    run: Annotated[str, Argument(metavar="DIR", help="A run folder, or its storage URI.")],
    rounds: Annotated[
        int | None, whole_option("A training run's new total: extend it, or correct the total.")
    ] = None,
    trust: Trust = None,
    address: Address = None,
    cores: Cores = None,
) -> None:
    """Go on with an interrupted train, cooperate, sweep or reproduce."""
    show(sonder.resume(run, rounds=rounds, trust=trust or (), address=address, cores=cores))
