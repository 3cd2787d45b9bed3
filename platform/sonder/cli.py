"""The `sonder` command."""

import sys

import typer

from sonder.commands import catalogue, evaluate, explain, train
from sonder.commands.cooperate import cooperate
from sonder.commands.play import play
from sonder.commands.report import report
from sonder.commands.reproduce import reproduce
from sonder.commands.resume import resume
from sonder.commands.sweep import sweep
from sonder_envs.errors import InputError, RunError

app = typer.Typer(
    help="Agents that understand and learn from other agents.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("list")(catalogue.list_command)
app.command()(train.train)
app.command()(evaluate.evaluate)
app.command()(explain.explain)
app.command()(report)
app.command()(play)
app.command()(cooperate)
app.command()(reproduce)
app.command()(sweep)
app.command()(resume)


def main() -> None:
    try:
        app(prog_name="sonder")
    except (InputError, RunError) as error:
        print(f"sonder: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
