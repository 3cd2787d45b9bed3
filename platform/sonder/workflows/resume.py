"""`sonder.resume`."""

import logging
from collections.abc import Collection, Mapping
from typing import Any

from sonder.runs.config import RunOptions
from sonder.runs.folder import PathLike, RunFolder, installed_versions, reopened_run
from sonder.runs.trust import require_given, take_again, untrusted
from sonder.training.config import TrainingConfig
from sonder.workflows.base import Workflow
from sonder.workflows.cooperate import Cooperation
from sonder.workflows.reproduce import STUDIES, Reproduction
from sonder.workflows.sweep import Sweep
from sonder.workflows.train import Training
from sonder_envs.errors import InputError
from sonder_envs.inputs import whole_arguments

WORKFLOWS: dict[str, type[Workflow[Any]]] = {
    "train": Training,
    "cooperate": Cooperation,
    "sweep": Sweep,
    "reproduce": Reproduction,
}

logger = logging.getLogger(__name__)


@whole_arguments
def resume(
    run: PathLike,
    *,
    rounds: int | None = None,
    trust: Collection[str] = (),
    game: Any = None,
    others: Mapping[str, Any] | None = None,
    address: str | None = None,
    cores: int | None = None,
    progress: bool = True,
) -> Any:
    """Finishes an interrupted run with the results of an unbroken one, and returns what its
    command's function would have. `rounds` gives a training run a new total.

    `trust` lists the `package.module:name` references that the run may import. `game` and `others`
    give a training run again the objects that it was made with.
    """
    options = RunOptions(address, cores, progress).checked()
    with reopened_run(run) as folder:
        config = folder.config()
        command = str(config.get("command"))
        is_unknown_study = command == "reproduce" and str(config.get("study")) not in STUDIES
        if command not in WORKFLOWS or is_unknown_study:
            raise folder.wrong_kind("which cannot be resumed")
        if rounds is not None and command != "train":
            raise InputError(f"--rounds extends a `train` run, and {run} is a `{command}` run")
        workflow = WORKFLOWS[command](folder, options)
        if workflow.has_work or rounds is not None:
            missing = untrusted(folder.named_code(), trust, folder.path)
            if command == "train" and (missing or game or others):
                problem = TrainingConfig.read(folder).problem
                missing = untrusted(missing, take_again(problem, game, others))
                require_given(problem, missing, folder.uri or folder.path)
            _require_trust(folder, missing, rounds)
            _warn_of_other_versions(config.get("versions", {}))
        if not folder.finished:
            folder.upgrade()
        return workflow.run(rounds) if isinstance(workflow, Training) else workflow.run()


def _require_trust(folder: RunFolder, missing: list[str], rounds: int | None) -> None:
    if missing:
        total = "" if rounds is None else f" --rounds {rounds}"
        raise InputError(
            f"{folder.uri or folder.path} needs the code {', '.join(map(repr, missing))}. If you "
            f"trust it, name it again (trust=[...] in Python): {folder.resume_command}{total}"
        )


def _warn_of_other_versions(recorded: Any) -> None:
    if not isinstance(recorded, dict):  # They only inform, so damage there need not stop the run.
        return
    for name, now in installed_versions().items():
        if (then := recorded.get(name, now)) != now:
            logger.warning("This run began on %s %s, not %s; its bits may differ.", name, then, now)
