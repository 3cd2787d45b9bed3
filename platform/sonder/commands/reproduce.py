"""`sonder reproduce`."""

from typing import Annotated

from typer import Argument, Option

from sonder.commands import options


def reproduce(
    study: Annotated[str, Argument(metavar="STUDY", help="Which study: cooperation.")],
    seed: options.Seed = 0,
    seeds: Annotated[
        int | None, Option(help="How many consecutive seeds; by default, the study's own number.")
    ] = None,
    out: options.Out = None,
    address: options.Address = None,
    cores: options.Cores = None,
) -> None:
    """Run a whole study, and say which of its source's claims held."""
    from sonder import studies

    result = studies.reproduce(
        study, seed=seed, seeds=seeds, out=out, address=address, cores=cores, progress=True
    )
    result.show()
