"""`sonder.resume`."""

import logging
from collections.abc import Collection
from typing import Any

from sonder.runs.folder import PathLike, RunFolder, installed_versions, reopened_run
from sonder.runs.trust import untrusted
from sonder.workflows.reproduce import STUDIES
from sonder_cluster.addresses import check_place
from sonder_envs.errors import InputError
from sonder_envs.inputs import whole_arguments
from sonder_envs.plugins import load_callable

# Each takes a held folder, `address`, `cores` and `progress`, and goes on from what it holds.
RUNNERS = {
    "train": "sonder.training.extension:go_on",
    "cooperate": "sonder.cooperation.simulator:run",
    "sweep": "sonder.workflows.sweep:run",
}

logger = logging.getLogger(__name__)


@whole_arguments
def resume(
    run: PathLike,
    *,
    rounds: int | None = None,
    trust: Collection[str] = (),
    address: str | None = None,
    cores: int | None = None,
    progress: bool = True,
) -> Any:
    """Finishes an interrupted run with the results of an unbroken one, and returns what its
    command's function would have. `rounds` gives a training run a new total.

    `trust` lists the `package.module:name` references that the run may import.
    """
    check_place(address, cores)
    with reopened_run(run) as folder:
        config = folder.config()
        command, runner = config.get("command"), _runner(config)
        if runner is None:
            raise InputError(f"{run} holds a `{command}` run, which cannot be resumed")
        if rounds is not None and command != "train":
            raise InputError(f"--rounds extends a `train` run, and {run} is a `{command}` run")
        # A finished sweep still runs the trials that failed.
        goes_on = command == "sweep" or not folder.finished or folder.extension.begun
        if goes_on or rounds is not None:
            _require_trust(folder, trust, rounds)
            _warn_of_other_versions(config.get("versions", {}))
        if not folder.finished:
            folder.upgrade()
        options = {"rounds": rounds} if command == "train" else {}
        return load_callable(runner)(
            folder, address=address, cores=cores, progress=progress, **options
        )


def _require_trust(folder: RunFolder, trust: Collection[str], rounds: int | None) -> None:
    if missing := untrusted(folder.named_code(), trust):
        total = "" if rounds is None else f" --rounds {rounds}"
        raise InputError(
            f"{folder.uri or folder.path} needs the code {', '.join(map(repr, missing))}. If you "
            f"trust it, name it again (trust=[...] in Python): {folder.resume_command}{total}"
        )


def _runner(config: dict[str, Any]) -> str | None:
    """A study's runner is `run`, beside the function that starts it."""
    if config.get("command") == "reproduce" and (start := STUDIES.get(str(config.get("study")))):
        return f"{start.partition(':')[0]}:run"
    return RUNNERS.get(str(config.get("command")))


def _warn_of_other_versions(recorded: dict[str, str | None]) -> None:
    for name, now in installed_versions().items():
        if (then := recorded.get(name, now)) != now:
            logger.warning("This run began on %s %s, not %s; its bits may differ.", name, then, now)
