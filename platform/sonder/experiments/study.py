"""Running, or going on with, the study."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sonder.cooperation.config import settings_in
from sonder.training.stored import StoredRun
from sonder.experiments.emote_study.plan import PlannedStudy, StudyConfig, all_cases, run_configs
from sonder.reports.exports import CSV, REPORT
from sonder.runs.folder import PathLike, RunFolder, new_run
from sonder.terminal import say
from sonder_cluster.addresses import check_place
from sonder_envs.inputs import validate


@dataclass(frozen=True)
class StudyResult:
    path: Path
    summary: dict[str, Any] = field(repr=False)

    @property
    def report(self) -> Path:
        return self.path / REPORT

    def show(self) -> None:
        """Prints the study's tables, and the paths to open."""
        from sonder.reports.emote_study.tables import titled_tables

        say("Our intervals are 95%, over seeds and episodes; the paper's ± is as printed.\n")
        for title, table in titled_tables(self.summary):
            table.show(title)
        say(f"Report:  {self.report}")
        say(f"Figures: {self.path / 'figures'}")
        say(f"Numbers: {self.path / CSV}")


def reproduce_emote(
    *,
    out: PathLike | None = None,
    address: str | None = None,
    cores: int | None = None,
    progress: bool = False,
    **settings: Any,
) -> StudyResult:
    """`settings` are `seed`, `seeds`, `rounds` and `ablations`."""
    config = validate(StudyConfig, {"study": "emote", **settings}, "")
    planned = PlannedStudy(**config.model_dump(), runs=run_configs(config))
    check_place(address, cores)
    with new_run(out, "reproduce-emote") as folder:
        folder.write_config("reproduce", planned.model_dump())
        return run(folder, address=address, cores=cores, progress=progress)


def run(
    folder: RunFolder,
    *,
    address: str | None = None,
    cores: int | None = None,
    progress: bool = False,
) -> StudyResult:
    """Trains the runs that the folder lacks. The caller holds the folder as its writer."""
    config = settings_in(folder, "reproduce", PlannedStudy)
    if folder.finished:
        from sonder.experiments.emote_study.measurements import with_fresh_estimates

        return StudyResult(folder.path, with_fresh_estimates(folder.summary()))
    from sonder.experiments.trials import Trial, run_study

    trials = {name: Trial(name, "train", values) for name, values in config.runs.items()}
    run_study(folder, trials.values(), address=address, cores=cores, progress=progress)
    from sonder.experiments.emote_study.measurements import summarize
    from sonder.reports.emote_study.page import write_study_files

    runs = {case: StoredRun(trials[case.name].path(folder)) for case in all_cases(config)}
    summary = summarize(config, runs)
    write_study_files(folder.path, summary, runs)
    folder.write_summary(summary)
    return StudyResult(folder.path, folder.summary())
