"""`sonder evaluate`."""

from typing import Annotated

from typer import Option

import sonder
from sonder.commands.options import Address, OneSeed, Run, Trust, whole_option


def evaluate(
    run: Run,
    episodes: Annotated[int, whole_option("Greedy episodes for each seed.")] = 1000,
    seed: OneSeed = None,
    all_seeds: Annotated[bool, Option("--all-seeds", help="Evaluate every seed.")] = False,
    trust: Trust = None,
    address: Address = None,
) -> None:
    """Play greedy episodes with a trained learner."""
    result = sonder.evaluate(
        run, episodes, seed=seed, all_seeds=all_seeds, trust=trust or (), address=address
    )
    result.show()
