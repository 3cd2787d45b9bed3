"""Running the trials that a sweep or a study lacks, side by side on Ray Tune."""

import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from sonder.experiments.capacity import trials_at_once
from sonder.experiments.trials import Trial, describe, earlier_trials
from sonder.runs.config import RunOptions
from sonder.runs.folder import CONFIG, RunFolder
from sonder.runs.storage import file_names
from sonder.runs.trust import require_planned
from sonder_cluster.addresses import chosen_address
from sonder_cluster.files import CHECKPOINTS

PROGRESS_UNITS = 100


def run_trials(
    folder: RunFolder, trials: Sequence[Trial], options: RunOptions, threads: int = 1
) -> dict[str, str]:
    """Runs, or goes on with, each trial that is not done. The caller holds `folder` as its writer.

    Returns the reason for each trial that failed, by its name and seeds. The rest still finish.
    """
    waiting = {trial.path(folder): trial for trial in _lay_out(folder, trials)}
    if not waiting:
        return {}
    label, total = f"Trials: {len(waiting)}", len(waiting) * PROGRESS_UNITS
    with options.tracking(label, total) as advance, options.ray(folder):
        import ray

        from sonder_cluster.sweeps import run_folders
        from sonder_cluster.waiting import cpus_for

        cpus = int(ray.cluster_resources().get("CPU", 0))
        if not chosen_address(options.address):
            threads = min(threads, options.cores or threads)
        if threads > 1:
            threads = max(1, int(cpus_for("a trial", 1, threads)))
        failures = run_folders(
            f"{__name__}:{run_one.__name__}",
            list(waiting),
            threads=threads,
            on_gpu=[path for path, trial in waiting.items() if trial.needs_gpu],
            at_once=trials_at_once(waiting.values(), threads, options.cores, cpus),
            on_progress=lambda done: advance(int(done * PROGRESS_UNITS)),
        )
    return {describe(waiting[path]): reason for path, reason in failures.items()}


def run_one(path: Path, threads: int, on_progress: Callable[[int, int], None]) -> None:
    """What a Tune actor does with a trial's folder: its command's work, without the report."""
    options = RunOptions(cores=threads, actors=0, on_progress=on_progress)
    with RunFolder(path).writing() as folder:
        if folder.finished:
            return
        if folder.config()["command"] == "train":
            from sonder.training.session import train_in

            folder.write_summary(train_in(folder, options))
        else:
            from sonder.cooperation.simulator import simulate_in

            folder.write_summary(simulate_in(folder, options))
        # They are most of a trial's size, and thousands of trials would fill a disk.
        shutil.rmtree(path / CHECKPOINTS, ignore_errors=True)


def _lay_out(folder: RunFolder, trials: Sequence[Trial]) -> list[Trial]:
    """Gives each trial its folder, under its present name, and returns those that are not done."""
    found = earlier_trials(file_names(folder.path))
    waiting = []
    for trial in trials:
        own = RunFolder(trial.path(folder))
        earlier = found.get(trial.fingerprint, {}).pop(trial.seeds, None)
        if earlier and not own.path.exists():
            own.path.with_name(earlier.folder_name).rename(own.path)
        if not (own.path / CONFIG).exists():
            own.path.mkdir(parents=True, exist_ok=True)
            own.write_config(trial.command, trial.config)
        if not own.finished:
            require_planned(own.config(), trial.config, own.path)
            waiting.append(trial)
    return waiting
