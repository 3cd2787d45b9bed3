"""`sonder play`."""

from typing import Annotated

from typer import Argument, Option

import sonder
from sonder.commands.options import Policies, parse_policies, whole_option
from sonder.terminal import say, show_table


def play(
    game: Annotated[str, Argument(metavar="GAME", help="A built-in name or a game file.")],
    agent: Annotated[
        str | None,
        Option("--as", metavar="NAME", help="Your seat: the learner or, with --with, the other."),
    ] = None,
    beside: Annotated[
        str | None, Option("--with", metavar="DIR", help="A trained run to play beside.")
    ] = None,
    other: Policies = None,
    record: Annotated[
        str | None, Option(metavar="FILE", help="A new .csv or .npz file for the moves.")
    ] = None,
    seed: Annotated[int | None, whole_option("The first episode's seed; by default any.")] = None,
    episodes: Annotated[int | None, whole_option("Stop after this many episodes.")] = None,
) -> None:
    """Play one seat of a game by keyboard."""
    result = sonder.play(
        game,
        agent=agent,
        beside=beside,
        others=parse_policies(other),
        record=record,
        seed=seed,
        episodes=episodes,
    )
    rows = [(str(s), f"{total:g}") for s, total in zip(result.seeds, result.returns, strict=True)]
    if rows:
        show_table(["Seed", "Your return"], rows, f"You played {result.agent!r}:")
    if record is not None:
        say(f"Recorded in {result.recording}" if rows else "No move was made, so none is recorded.")
