"""`sonder.train`."""

from typing import Any

from sonder.training.config import resolve
from sonder.training.result import TrainingResult
from sonder.runs.folder import PathLike, new_run
from sonder_cluster.addresses import check_place
from sonder_envs.inputs import whole_arguments
from sonder_envs.opening import GameLike
from sonder_policies.settings import DEFAULT_METHOD


def prepare(game: GameLike, **options: Any) -> dict[str, Any]:
    """The checked config of a run, frozen networks included, as plain data."""
    return resolve(game, options).model_dump(mode="json")


@whole_arguments
def train(
    game: GameLike,
    method: str = DEFAULT_METHOD,
    *,
    out: PathLike | None = None,
    baseline: bool = False,
    cores: int | None = None,
    env_runners: int = 0,
    address: str | None = None,
    progress: bool = True,
    **settings: Any,
) -> TrainingResult:
    """Trains a learner in a built-in game, a game file or a foreign environment, and evaluates it.

    `settings` are the fields of `TrainingSettings`, such as `seed`, `seeds` and `rounds`.
    With `baseline`, a selfish learner trains too, with the same settings.

    A foreign environment is a function that returns one, or `package.module:function`. It takes
    `learner`, `others` (a policy for each other agent), and optionally `env_arguments`,
    `max_rounds`, `fixed_symbols` and `moves`.
    """
    config = resolve(
        game, {"method": method, "baseline": baseline, "env_runners": env_runners, **settings}
    )
    check_place(address, cores)
    if config.settings.device == "cuda":
        from sonder_policies.backends.cuda.availability import choose_device

        choose_device(config.problem.task, config.settings)
    # Reports and progress bars are slow to import, and a mistake is to be answered at once.
    from sonder.training.session import run

    with new_run(out, config.label) as folder:
        config.write(folder)
        return run(folder, cores=cores, address=address, progress=progress)
