"""`sonder evaluate`."""

from typing import Annotated

from typer import Option

import sonder
from sonder.commands.options import (
    Address,
    OneSeed,
    Policies,
    Run,
    Trust,
    parse_policies,
    whole_option,
)


def evaluate(
    run: Run,
    episodes: Annotated[int, whole_option("Episodes for each seed.")] = 1000,
    other: Policies = None,
    seed: OneSeed = None,
    all_seeds: Annotated[bool, Option("--all-seeds", help="Evaluate every seed.")] = False,
    trust: Trust = None,
    address: Address = None,
) -> None:
    """Play episodes with a trained learner, beside its own partners or new ones."""
    result = sonder.evaluate(
        run,
        episodes,
        others=parse_policies(other),
        seed=seed,
        all_seeds=all_seeds,
        trust=trust or (),
        address=address,
    )
    result.show()
