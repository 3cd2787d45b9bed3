"""`sonder resume`."""

from typing import Annotated

from typer import Argument

import sonder
from sonder.commands.options import Address, Cores, whole_option


def resume(
    run: Annotated[str, Argument(metavar="DIR", help="A run folder, or its storage URI.")],
    rounds: Annotated[
        int | None, whole_option("Extend a training run to this many rounds in all.")
    ] = None,
    address: Address = None,
    cores: Cores = None,
) -> None:
    """Go on with an interrupted train, cooperate, sweep or reproduce.

    Use it on your own runs only: checkpoints are pickles, which can run code.
    """
    from sonder.commands.sweep import show_sweep
    from sonder.commands.train import show_training
    from sonder.emote.result import TrainingResult
    from sonder.sweeping.running import SweepResult

    result = sonder.resume(run, rounds=rounds, address=address, cores=cores)
    if isinstance(result, TrainingResult):
        show_training(result)
    elif isinstance(result, SweepResult):
        show_sweep(result)
    else:
        result.show()
