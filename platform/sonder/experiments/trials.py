"""Trials: ordinary run folders inside a sweep's or a study's, run side by side on Ray Tune."""

import hashlib
import json
import re
import shutil
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

from sonder.runs.folder import CONFIG, SUMMARY, RunFolder
from sonder.runs.storage import file_names
from sonder.runs.trust import require_planned
from sonder.experiments.capacity import trials_at_once
from sonder.terminal import progress_bar
from sonder_cluster.addresses import chosen_address
from sonder_envs.errors import RunError

TRIALS = "trials"
ERROR = "error.txt"
FOLDER_NAME = re.compile(r".*_seeds-(\d+)-(\d+)_([0-9a-f]{12})")
PROGRESS_UNITS = 100

Command = Literal["train", "cooperate"]
State = Literal["new", "unfinished", "failed", "done"]


@dataclass(frozen=True)
class Trial:
    """`config` is what the command's `prepare` returns. `name` is only for people to read."""

    name: str
    command: Command
    config: dict[str, Any]
    known_as: str = ""
    """The fingerprint of a format 1 trial, which its config no longer gives."""

    @property
    def seeds(self) -> range:
        table = self.config["settings"] if self.command == "train" else self.config
        return range(table["seed"], table["seed"] + table["seeds"])

    def with_seeds(self, seeds: range) -> "Trial":
        change: dict[str, Any] = {"seed": seeds.start, "seeds": len(seeds)}
        if self.command == "train":
            change = {"settings": self.config["settings"] | change}
        return replace(self, config=self.config | change)

    @cached_property
    def fingerprint(self) -> str:
        """The same for trials that differ in their seeds alone."""
        text = json.dumps([self.command, self.with_seeds(range(0)).config], sort_keys=True)
        return self.known_as or hashlib.sha256(text.encode()).hexdigest()[:12]

    @property
    def folder_name(self) -> str:
        return f"{safe_name(self.name)}_seeds-{self.seeds[0]}-{self.seeds[-1]}_{self.fingerprint}"

    def path(self, folder: RunFolder) -> Path:
        return folder.path / TRIALS / self.folder_name


def safe_name(name: str) -> str:
    """For a folder, and so for a TensorBoard run."""
    return re.sub(r"[^\w.=-]+", "_", name).lstrip(".").encode()[:160].decode(errors="ignore")


class Earlier(NamedTuple):
    """A trial folder that exists."""

    folder_name: str
    state: State


def earlier_trials(names: Iterable[str]) -> dict[str, dict[range, Earlier]]:
    """By fingerprint and seeds, from the relative names of the files in a sweep's folder."""
    files: dict[str, set[str]] = {}
    for parts in (name.split("/") for name in names):
        if len(parts) == 3 and parts[0] == TRIALS:
            files.setdefault(parts[1], set()).add(parts[2])
    found: dict[str, dict[range, Earlier]] = {}
    for folder_name, held in sorted(files.items()):
        if match := FOLDER_NAME.fullmatch(folder_name):
            first, last, fingerprint = match.groups()
            earlier = Earlier(folder_name, _state(held))
            found.setdefault(fingerprint, {})[range(int(first), int(last) + 1)] = earlier
    return found


def _state(files: set[str]) -> State:
    if SUMMARY in files:
        return "done"
    if ERROR in files:
        return "failed"
    return "unfinished" if files - {CONFIG} else "new"


def run_trials(
    folder: RunFolder,
    trials: Sequence[Trial],
    *,
    address: str | None = None,
    cores: int | None = None,
    threads: int = 1,
    progress: bool = True,
) -> dict[str, str]:
    """Runs, or goes on with, each trial that is not done. The caller holds `folder` as its writer.

    Returns the reason for each trial that failed, by its name and seeds. The rest still finish.
    """
    waiting = {trial.path(folder): trial for trial in _lay_out(folder, trials)}
    if not waiting:
        return {}
    with progress_bar(f"Trials: {len(waiting)}", len(waiting) * PROGRESS_UNITS, progress) as show:
        import ray

        from sonder_cluster.startup import ray_session
        from sonder_cluster.sweeps import run_folders

        with ray_session(address, cores=cores, log_file=folder.path / "ray.log"):
            cpus = int(ray.cluster_resources().get("CPU", 0))
            if not chosen_address(address):
                threads = max(1, min(threads, cores or cpus, cpus))
            failures = run_folders(
                f"{__name__}:{run_one.__name__}",
                list(waiting),
                threads=threads,
                at_once=trials_at_once(waiting.values(), threads, cores, cpus),
                on_progress=lambda done: show(int(done * PROGRESS_UNITS)),
            )
    return {describe(waiting[path]): reason for path, reason in failures.items()}


def run_study(
    folder: RunFolder,
    trials: Collection[Trial],
    *,
    address: str | None,
    cores: int | None,
    progress: bool,
) -> None:
    """As `run_trials`, for a study, which has no results unless every run finishes."""
    failures = run_trials(folder, list(trials), address=address, cores=cores, progress=progress)
    if failures:
        causes = "".join(f"\n  {name}: {message}" for name, message in failures.items())
        raise RunError(
            f"{len(failures)} of the study's {len(trials)} runs failed:{causes}\n"
            f"To try those again: {folder.resume_command}"
        )


def describe(trial: Trial) -> str:
    first, last = trial.seeds[0], trial.seeds[-1]
    return f"{trial.name}, seed {first}" if first == last else f"{trial.name}, seeds {first}-{last}"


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


def run_one(path: Path, threads: int, on_progress: Callable[[int, int], None]) -> None:
    """What a Tune actor does with a trial's folder."""
    shared: dict[str, Any] = {"progress": False, "on_progress": on_progress, "report": False}
    with RunFolder(path).writing() as folder:
        if folder.finished:
            return
        if folder.config()["command"] == "train":
            from sonder.training.session import run as run_training

            run_training(folder, cores=threads, **shared)
        else:
            from sonder.cooperation.simulator import run as run_cooperation

            run_cooperation(folder, actors=0, **shared)
        # They are most of a trial's size, and thousands of trials would fill a disk.
        shutil.rmtree(path / "checkpoints", ignore_errors=True)
