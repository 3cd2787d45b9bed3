"""`sonder.resume`."""

import logging
from typing import Any

from sonder.runs.folder import SUMMARY, PathLike, RunFolder, installed_versions, reopened_run
from sonder.studies import STUDIES
from sonder_cluster.addresses import check_place
from sonder_envs.errors import InputError
from sonder_envs.inputs import validate, whole_arguments
from sonder_envs.plugins import load_callable

# Each takes a held folder, `address`, `cores` and `progress`, and goes on from what it holds.
RUNNERS = {
    "train": "sonder.emote.running:run",
    "cooperate": "sonder.cooperation.running:run",
    "sweep": "sonder.sweeping.running:run",
}

logger = logging.getLogger(__name__)


@whole_arguments
def resume(
    run: PathLike,
    *,
    rounds: int | None = None,
    address: str | None = None,
    cores: int | None = None,
    progress: bool = True,
) -> Any:
    """Finishes an interrupted run with the results of an unbroken one, and returns what its
    command's function would have. `rounds` extends a training run to a new total.

    Checkpoints are pickles, and a config may name code to import: resume only your own runs.
    """
    check_place(address, cores)
    with reopened_run(run) as folder:
        config = folder.config()
        command, runner = config.get("command"), _runner(config)
        if runner is None:
            raise InputError(f"{run} holds a `{command}` run, which cannot be resumed")
        if rounds is not None:
            if command != "train":
                raise InputError(f"--rounds extends a `train` run, and {run} is a `{command}` run")
            _extend(folder, rounds)
        elif command == "train" and folder.finished:
            from sonder.emote.result import TrainingResult

            return TrainingResult.read(folder.path)
        if not folder.finished:
            folder.upgrade()
            _warn_of_other_versions(config.get("versions", {}))
        return load_callable(runner)(folder, address=address, cores=cores, progress=progress)


def _runner(config: dict[str, Any]) -> str | None:
    """A study's runner is `run`, beside the function that starts it."""
    if config.get("command") == "reproduce" and (start := STUDIES.get(str(config.get("study")))):
        return f"{start.partition(':')[0]}:run"
    return RUNNERS.get(str(config.get("command")))


def _extend(folder: RunFolder, rounds: int) -> None:
    from sonder.emote.config import read_config
    from sonder_policies.settings import TrainingSettings

    config = read_config(folder)
    settings = validate(TrainingSettings, config.settings.model_dump() | {"rounds": rounds}, "")
    planned = config.settings.total_rounds
    if settings.total_rounds == planned and not folder.finished:
        return
    if settings.total_rounds <= planned:
        raise InputError(f"--rounds is the new total, so it must be over this run's {planned:,}")
    if folder.finished and not any((folder.path / "checkpoints").glob("*.checkpoint")):
        raise InputError(f"{folder.path} has no checkpoint to extend; train it anew")
    (folder.path / SUMMARY).unlink(missing_ok=True)
    config.model_copy(update={"settings": settings}).write(folder)


def _warn_of_other_versions(recorded: dict[str, str | None]) -> None:
    for name, now in installed_versions().items():
        if (then := recorded.get(name, now)) != now:
            logger.warning("This run began on %s %s, not %s; its bits may differ.", name, then, now)
