"""`sonder infer`."""

from typing import Annotated

from typer import Argument, Option

import sonder
from sonder.commands.options import (
    EnvArguments,
    Policies,
    parse_assignments,
    parse_policies,
    split_pairs,
    whole_option,
)
from sonder_policies.settings import SEAT_ROUNDS


def infer(
    game: Annotated[
        str | None,
        Argument(help="A built-in game, a game file, or package.module:function; none for a log."),
    ] = None,
    agent: Annotated[
        str | None, Option(metavar="NAME", help="Whom to judge; by default each with a policy.")
    ] = None,
    other: Policies = None,
    trajectories: Annotated[
        str | None,
        Option(metavar="FILE", help="Judge these moves: a recording, or a log with no game."),
    ] = None,
    events: Annotated[
        list[str] | None,
        Option(metavar="NAME,...", help="A log's columns that are events, or `none`; repeatable."),
    ] = None,
    column: Annotated[
        list[str] | None,
        Option(
            metavar="ROLE=NAME",
            help="The role of a log's column, such as agent=rat, state=x,y, clock=frame or "
            "ignore=rt,notes; repeatable.",
        ),
    ] = None,
    decisions: Annotated[
        int | None, whole_option("How many of its choices to judge: 1,000, or all of a file's.")
    ] = None,
    stretches: Annotated[int, whole_option("Also judge this many parts of them apart.")] = 1,
    rounds: Annotated[int, whole_option("Rounds for which Sonder plays the seat.")] = SEAT_ROUNDS,
    seed: Annotated[int, whole_option("Seeds the play and the model.")] = 0,
    env_argument: EnvArguments = None,
    max_rounds: Annotated[
        int | None, whole_option("In a PettingZoo environment, an episode's most rounds.")
    ] = None,
    out: Annotated[
        str | None, Option(metavar="DIR", help="A new or empty folder for the figures.")
    ] = None,
) -> None:
    """Say what an agent values, from its moves, without training a learner."""
    sonder.infer(
        game,
        agent=agent,
        others=parse_policies(other),
        trajectories=trajectories,
        events=events or None,
        columns=_roles(column or []),
        decisions=decisions,
        stretches=stretches,
        rounds=rounds,
        seed=seed,
        env_arguments=parse_assignments(env_argument, "--env-argument") or None,
        max_rounds=max_rounds,
        out=out,
    ).show()


def _roles(assignments: list[str]) -> dict[str, list[str]]:
    """A role may be given again, with more columns."""
    roles: dict[str, list[str]] = {}
    for assignment in assignments:
        for role, name in split_pairs([assignment], "--column", "ROLE=NAME").items():
            roles.setdefault(role, []).append(name)
    return roles
