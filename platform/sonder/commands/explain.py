"""`sonder explain`."""

from typing import Annotated

from typer import Option

import sonder
from sonder.commands.options import Address, OneSeed, Run, Trust


def explain(
    run: Run,
    trajectories: Annotated[
        str | None, Option(metavar="FILE", help="Explain this recording of the run's game.")
    ] = None,
    agent: Annotated[
        str | None, Option(help="Whom to explain; in a recording, by default the first other.")
    ] = None,
    seed: OneSeed = None,
    trust: Trust = None,
    address: Address = None,
) -> None:
    """Say what a trained learner takes the other agents to value."""
    sonder.explain(
        run, trajectories=trajectories, agent=agent, seed=seed, trust=trust or (), address=address
    ).show()
