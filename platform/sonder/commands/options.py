"""Options that several commands share."""

import tomllib
from decimal import Decimal
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

from sonder_envs.errors import InputError


def whole_number(text: str | int) -> int:
    try:
        number = Decimal(text)
        if number.adjusted() < 100 and number == number.to_integral_value():
            return int(number)
    except ArithmeticError:
        pass
    raise BadParameter(f"{text!r:.60} is not a whole number, such as 1000, 1_000 or 1e3")


def whole_option(help: str) -> Any:
    return Option(metavar="N", parser=whole_number, help=help)


Seed = Annotated[int, whole_option("The first seed.")]
Seeds = Annotated[int, whole_option("How many consecutive seeds to run.")]
Out = Annotated[
    str | None, Option(metavar="DIR", help="A new or empty folder; by default, one under runs/.")
]
Address = Annotated[
    str | None, Option(help="The Ray cluster to join; without it, Ray starts locally.")
]
Run = Annotated[str, Argument(metavar="DIR", help="A run folder.")]
OneSeed = Annotated[int | None, whole_option("Which of the run's seeds; by default the first.")]
Policies = Annotated[
    list[str] | None,
    Option(metavar="NAME=POLICY", help="A seat's policy, as in `train`; repeatable."),
]
Trust = Annotated[
    list[str] | None,
    Option(metavar="MODULE:NAME", help="Code that the run names and may import; repeatable."),
]
Cores = Annotated[int | None, whole_option("How many cores a local Ray may use; by default all.")]
EnvArguments = Annotated[
    list[str] | None,
    Option(metavar="KEY=VALUE", help="For a PettingZoo environment's function; repeatable."),
]
Assignments = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Any other setting; repeatable.")
]


def parse_assignments(assignments: list[str] | None, option: str = "--set") -> dict[str, Any]:
    """Each value is read as TOML, and a bare word as text, but for Python's True and False."""
    from sonder_envs.inputs import parse_shallow

    settings = {}
    for key, value in split_pairs(assignments, option, "KEY=VALUE").items():
        try:
            settings[key] = parse_shallow(tomllib.loads, f"value = {value}")["value"]
        except tomllib.TOMLDecodeError:
            # As text, "False" would be true to an environment's function.
            settings[key] = {"true": True, "false": False}.get(value.lower(), value)
        except ValueError as error:
            raise InputError(f"{option} {key}: {error}") from None
    return settings


def split_pairs(assignments: list[str] | None, option: str, form: str) -> dict[str, str]:
    pairs = {}
    for assignment in assignments or []:
        key, equals, value = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise InputError(f"{option} takes {form}, not {assignment!r}")
        if key in pairs:
            raise InputError(f"{option} gives {key!r} twice; give it once")
        pairs[key] = value
    return pairs


def with_assignments(named: dict[str, Any], assignments: list[str] | None) -> dict[str, Any]:
    """The settings of a command's own options, None where not given, and those of `--set`."""
    given = {key: value for key, value in named.items() if value is not None}
    assigned = parse_assignments(assignments)
    if twice := given.keys() & assigned.keys():
        raise InputError(f"{min(twice)!r} is given by its own option and by --set; give it once")
    return given | assigned


def parse_policies(assignments: list[str] | None) -> dict[str, str]:
    policies = split_pairs(assignments, "--other", "NAME=POLICY")
    for name, policy in policies.items():
        if not policy:
            raise InputError(f"--other takes NAME=POLICY, and {name!r} has no policy")
    return policies
