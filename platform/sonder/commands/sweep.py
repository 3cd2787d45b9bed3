"""`sonder sweep`."""

from typing import Annotated, Any

from typer import Argument, Option

import sonder
from sonder.commands.options import Address, Cores
from sonder_envs.errors import RunError


def sweep(
    file: Annotated[str, Argument(metavar="FILE", help="A sweep file; see docs/sweeps.md.")],
    out: Annotated[
        str | None,
        Option(
            metavar="DIR",
            help="A new folder or storage URI; or an earlier sweep's, to run only what it lacks.",
        ),
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="List the trials that would run, and run none.")
    ] = False,
    address: Address = None,
    cores: Cores = None,
) -> None:
    """Run every combination in a sweep file, and compare the results."""
    show(sonder.sweep(file, out=out, dry_run=dry_run, address=address, cores=cores))


def show(result: Any) -> None:
    """Any command's result. A sweep in which trials failed has one, and still ends in an error."""
    from sonder.runs.folder import RunFolder

    result.show()
    if count := len(getattr(result, "failed", ())):
        again = RunFolder(result.path, result.uri).resume_command
        raise RunError(f"{count} of the trials failed; to run them again: {again}")
