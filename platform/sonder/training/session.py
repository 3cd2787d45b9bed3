"""A training run's work: training from its newest checkpoint, storing, and evaluating."""

from collections.abc import Callable
from typing import Any

from sonder.runs.config import RunOptions
from sonder.runs.folder import BASELINE, RunFolder
from sonder.training.config import TrainingConfig, check_memory
from sonder.training.stored import write_curves, write_weights
from sonder.training.summary import outcome_summary, values_summary
from sonder_envs.adapters.copies import spreading


def require_device(config: TrainingConfig) -> None:
    """Refuses a run that names the GPU, unless this machine's can train it."""
    if config.settings.device.startswith("cuda"):
        from sonder_policies.learners.backends.cuda.availability import choose_device

        choose_device(config.problem.task, config.settings)


def train_in(folder: RunFolder, options: RunOptions) -> dict[str, Any]:
    """Returns the summary to write. A baseline is finished first, in a folder of its own."""
    config = TrainingConfig.read(folder)
    # It may have begun on a larger machine.
    check_memory(config.problem, config.settings, processes=config.processes)
    before = config.all_rounds - config.settings.total_rounds
    with (
        options.tracking(config.label, config.all_rounds) as advance,
        options.ray(folder),
        spreading(config.all_rounds * config.settings.seeds, options.cores),
    ):
        if config.baseline:
            beside = RunFolder(folder.path / BASELINE)
            beside.path.mkdir(exist_ok=True)
            config.selfish().write(beside)
            if not beside.finished or beside.summary()["rounds"] != before:
                beside.write_summary(_train(beside, config.selfish(), options, advance))
        return _train(folder, config, options, lambda done: advance(before + done))


def _train(
    folder: RunFolder,
    config: TrainingConfig,
    options: RunOptions,
    on_progress: Callable[[int], None],
) -> dict[str, Any]:
    from sonder_cluster.driver import run_training
    from sonder_policies.collection.evaluation import evaluate

    problem, settings = config.problem, config.settings
    model, curves = run_training(
        problem,
        settings,
        folder.path,
        threads=min(settings.seeds, options.cores or settings.seeds),
        env_runners=config.env_runners,
        processes=config.processes,
        address=options.address,
        on_progress=on_progress,
    )
    checksums = write_weights(folder, model)
    write_curves(folder, curves)
    outcomes = evaluate(model.learner, problem, settings.episodes)
    return {
        "game": problem.name,
        "method": settings.method,
        "seeds": settings.seed_list,
        "rounds": settings.total_rounds,
        "episodes": settings.episodes,
        **outcome_summary(problem.task, outcomes),
        **values_summary(model),
        "weights_sha256": checksums,
    }
