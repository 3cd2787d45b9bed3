"""`sonder reproduce`."""

from typing import Annotated

from typer import Argument, Option

import sonder
from sonder.commands import options


def reproduce(
    study: Annotated[
        str,
        Argument(metavar="STUDY", help="Which study: dilemmas, emote, cooperation or inference."),
    ],
    seed: Annotated[
        int | None,
        options.whole_option(
            "The first seed.  [default: 1000; 0 for cooperation, 2 for inference]"
        ),
    ] = None,
    seeds: Annotated[
        int | None,
        options.whole_option("How many consecutive seeds; by default, the study's own number."),
    ] = None,
    rounds: Annotated[
        int | None,
        options.whole_option("Rounds for each seed, as in `train`; for inference, as in `infer`."),
    ] = None,
    ablations: Annotated[
        bool, Option("--ablations", help="For emote: also measure each departure from the paper.")
    ] = False,
    agents: Annotated[
        int | None,
        options.whole_option("For inference: agents of each make in each world.  [default: 24]"),
    ] = None,
    out: options.Out = None,
    address: options.Address = None,
    cores: options.Cores = None,
) -> None:
    """Run a whole study, and set the results beside its source's."""
    result = sonder.reproduce(
        study,
        seed=seed,
        seeds=seeds,
        rounds=rounds,
        ablations=ablations,
        agents=agents,
        out=out,
        address=address,
        cores=cores,
        progress=True,
    )
    result.show()
