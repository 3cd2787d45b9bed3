"""Running, or going on with, the training that a folder's config describes."""

from collections.abc import Callable

from sonder.training.config import TrainingConfig, check_memory, read_config
from sonder.training.result import TrainingResult
from sonder.training.stored import write_curves, write_weights
from sonder.training.summary import inferred_estimates, outcome_summary
from sonder.reports.api import write_run_report
from sonder.runs.folder import BASELINE, RunFolder
from sonder.terminal import progress_bar


def run(
    folder: RunFolder,
    *,
    cores: int | None = None,
    address: str | None = None,
    progress: bool = True,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
    report: bool = True,
) -> TrainingResult:
    """The caller holds the folder as its writer. With `report`, it gains report.html."""
    config = read_config(folder)
    check_memory(config.problem, config.settings)  # It may have begun on a larger machine.
    with progress_bar(config.label, config.all_rounds, progress) as show:

        def advance(rounds: int) -> None:
            show(rounds)
            on_progress(rounds, config.all_rounds)

        from sonder_cluster.startup import ray_session

        with ray_session(address, cores=cores, log_file=folder.path / "ray.log"):
            before = config.all_rounds - config.settings.total_rounds
            if config.baseline:
                beside = RunFolder(folder.path / BASELINE)
                beside.path.mkdir(exist_ok=True)
                config.selfish().write(beside)
                if not beside.finished or beside.summary()["rounds"] != before:
                    _train(beside, config.selfish(), cores, address, advance)
            _train(folder, config, cores, address, lambda done: advance(before + done), report)
    return TrainingResult.read(folder.path)


def _train(
    folder: RunFolder,
    config: TrainingConfig,
    cores: int | None,
    address: str | None,
    on_progress: Callable[[int], None],
    report: bool = False,
) -> None:
    from sonder_cluster.driver import run_training
    from sonder_policies.data.evaluation import evaluate

    problem, settings = config.problem, config.settings
    model, curves = run_training(
        problem,
        settings,
        folder.path,
        threads=min(settings.seeds, cores or settings.seeds),
        env_runners=config.env_runners,
        address=address,
        on_progress=on_progress,
    )
    checksums = write_weights(folder, model)
    write_curves(folder, curves)
    outcomes = evaluate(model.learner, problem, settings.episodes)
    summary = {
        "game": problem.name,
        "method": settings.method,
        "seeds": settings.seed_list,
        "rounds": settings.total_rounds,
        "episodes": settings.episodes,
        **outcome_summary(problem.task, outcomes),
        "inferred_rewards": inferred_estimates(model),
        "weights_sha256": checksums,
    }
    if report:
        write_run_report(folder, summary)
    folder.write_summary(summary)
