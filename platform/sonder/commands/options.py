"""Options that several commands share."""

import tomllib
from typing import Annotated, Any

from typer import Argument, Option

from sonder_envs.errors import InputError

Seed = Annotated[int, Option(help="The first seed.")]
Seeds = Annotated[int, Option(help="How many consecutive seeds to run.")]
Out = Annotated[
    str | None, Option(metavar="DIR", help="A new or empty folder; by default, one under runs/.")
]
Address = Annotated[
    str | None, Option(help="The Ray cluster to join; without it, Ray starts locally.")
]
Run = Annotated[str, Argument(metavar="DIR", help="A run folder.")]
OneSeed = Annotated[int | None, Option(help="Which of the run's seeds; by default the first.")]
Trust = Annotated[
    list[str] | None,
    Option(metavar="MODULE:NAME", help="Code that the run names and may import; repeatable."),
]
Cores = Annotated[int | None, Option(help="How many cores a local Ray may use; by default all.")]
Assignments = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Any other setting; repeatable.")
]


def parse_assignments(assignments: list[str] | None) -> dict[str, Any]:
    """Each value is read as TOML, and a bare word as text."""
    settings = {}
    for assignment in assignments or []:
        key, equals, value = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise InputError(f"--set takes KEY=VALUE, not {assignment!r}")
        try:
            settings[key] = tomllib.loads(f"value = {value}")["value"]
        except tomllib.TOMLDecodeError:
            settings[key] = value
    return settings
