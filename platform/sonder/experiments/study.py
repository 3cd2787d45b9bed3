"""A study: a sweep whose cells are fixed, and the claims that its results are set beside."""

from abc import abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

from sonder.experiments.cells import Cell, SweepConfig
from sonder.experiments.earlier import inheriting
from sonder.experiments.planner import plan
from sonder.experiments.runner import run_trials
from sonder.experiments.trials import Command
from sonder.runs.config import RunConfig, RunOptions
from sonder.runs.folder import RunFolder
from sonder.runs.storage import file_names
from sonder_cluster.stores import DiskStore
from sonder_envs.errors import RunError


class _NamedCell(Cell):
    @property
    def label(self) -> str:
        return self.choices["name"]


class Study(RunConfig):
    command = "reproduce"
    trial_command: ClassVar[Command]

    study: str
    seed: int
    seeds: int

    @property
    def label(self) -> str:
        return f"reproduce-{self.study}"

    def planned(self) -> Self:
        """What a new study stores."""
        return self

    @abstractmethod
    def configs(self) -> dict[str, dict[str, Any]]:
        """Each run's, by its name."""

    @abstractmethod
    def summarize(self, paths: Mapping[str, Path]) -> dict[str, Any]:
        """From each finished run's folder."""

    def with_fresh_estimates(self, summary: dict[str, Any]) -> dict[str, Any]:
        """For a study that format 1 had, whose intervals may be impossible."""
        return summary

    def run(self, folder: RunFolder, options: RunOptions) -> dict[str, Path]:
        """Returns each run's folder. Unlike a sweep, it has no results unless all finish."""
        sweep = SweepConfig(
            name=self.study,
            trial_command=self.trial_command,
            seed=self.seed,
            seeds=self.seeds,
            population=self.seeds,
            threads=1,
            cells=[_NamedCell(choices={"name": n}, config=c) for n, c in self.configs().items()],
        )
        planned = plan(inheriting(sweep, DiskStore(folder.path)), file_names(folder.path))
        trials = [each.trial for each in planned]
        if failures := run_trials(folder, trials, options):
            causes = "".join(f"\n  {name}: {message}" for name, message in failures.items())
            raise RunError(
                f"{len(failures)} of the study's {len(trials)} runs failed:{causes}\n"
                f"To try those again: {folder.resume_command}"
            )
        return {trial.name: trial.path(folder) for trial in trials}
