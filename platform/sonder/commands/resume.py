"""`sonder resume`."""

from typing import Annotated

from typer import Argument

import sonder
from sonder.commands.options import Address, Cores, Trust, whole_option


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
    from sonder.commands.sweep import show_sweep
    from sonder.commands.train import show_training
    from sonder.training.result import TrainingResult
    from sonder.workflows.sweep import SweepResult

    result = sonder.resume(run, rounds=rounds, trust=trust or (), address=address, cores=cores)
    if isinstance(result, TrainingResult):
        show_training(result)
    elif isinstance(result, SweepResult):
        show_sweep(result)
    else:
        result.show()
