"""`sonder cooperate`."""

from typing import Annotated

from typer import Argument, Option

import sonder
from sonder.commands import options


def cooperate(
    scenario: Annotated[
        str,
        Argument(
            metavar="SCENARIO",
            help="A built-in scenario (see `sonder list`); a .toml, .txt or .scen file; or a "
            "discrete Gymnasium environment, by its id or as package.module:function.",
        ),
    ],
    sharing: Annotated[
        str | None,
        Option(
            metavar="RULE",
            help="A sharing rule (see `sonder list`), or package.module:name. By default the "
            "scenario's, or trusted; with an expertness, zones or a decay, discounted-experts.",
        ),
    ] = None,
    expertness: Annotated[
        str | None,
        Option(
            metavar="MEASURE",
            help="absolute (the default), normal, positive, negative, gradient, average-move, or "
            "package.module:name.",
        ),
    ] = None,
    zones: Annotated[str | None, Option(help="state (the default), local or global.")] = None,
    every: Annotated[
        int | None, options.whole_option("Share every N trials, not only before the test.")
    ] = None,
    agents: Annotated[
        int | None, options.whole_option("N agents alike, in place of the scenario's.")
    ] = None,
    assignments: options.Assignments = None,
    seed: options.Seed = 0,
    seeds: options.Seeds = 32,
    out: options.Out = None,
    address: options.Address = None,
    cores: options.Cores = None,
    actors: Annotated[
        int | None,
        options.whole_option(
            "How many actors hold the agents; by default one a core. 0 runs without Ray."
        ),
    ] = None,
) -> None:
    """Run tabular agents that share what they learn, beside the same agents learning alone."""
    named = {
        "agents": agents,
        "sharing.rule": sharing,
        "sharing.expertness": expertness,
        "sharing.zones": zones,
        "trials.share_every": every,
    }
    result = sonder.cooperate(
        scenario,
        seed=seed,
        seeds=seeds,
        out=out,
        settings=options.with_assignments(named, assignments),
        address=address,
        cores=cores,
        actors=actors,
        progress=True,
    )
    result.show()
