"""The `sonder` command."""

import sys
from collections import Counter
from functools import partial
from typing import Any

import typer
from typer.core import TyperCommand, TyperOption

from sonder.commands import catalogue, evaluate, explain, train
from sonder.commands.cooperate import cooperate
from sonder.commands.crossplay import crossplay
from sonder.commands.film import film
from sonder.commands.infer import infer
from sonder.commands.play import play
from sonder.commands.report import report
from sonder.commands.reproduce import reproduce
from sonder.commands.resume import resume
from sonder.commands.sweep import sweep
from sonder_cluster.detached import exiting_promptly
from sonder_envs.errors import NO_ROOM, InputError, RunError, WriteError


class Command(TyperCommand):
    """Refuses a second value for an option that takes one, which would replace the first."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option, times in Counter(given).items():
            takes_one = isinstance(option, TyperOption) and not (option.multiple or option.is_flag)
            if takes_one and times > 1:
                raise InputError(f"{option.opts[0]} is given {times} times, and takes one value")
        return super().parse_args(ctx, args)


app = typer.Typer(
    help="Agents that understand and learn from other agents.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
command = partial(app.command, cls=Command)
command("list")(catalogue.list_command)
command()(infer)
command()(train.train)
command()(evaluate.evaluate)
command()(crossplay)
command()(explain.explain)
command()(report)
command()(play)
command()(film)
command()(cooperate)
command()(reproduce)
command()(sweep)
command()(resume)


@exiting_promptly()
def main() -> None:
    try:
        app(prog_name="sonder")
    except (InputError, RunError) as error:
        _fail(error)
    except OSError as error:
        if error.errno not in NO_ROOM:
            raise
        _fail(WriteError(error.errno, error.strerror, error.filename))


def _fail(error: Exception) -> None:
    print(f"sonder: {error}", file=sys.stderr)
    sys.exit(2 if isinstance(error, InputError) else 1)
