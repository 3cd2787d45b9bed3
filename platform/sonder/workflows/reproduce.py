"""`sonder.reproduce`: the studies that test a source's claims."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

from sonder.display import Part
from sonder.runs.config import RunOptions
from sonder.runs.folder import CSV, FIGURES, TABLES, PathLike
from sonder.workflows.base import Reported, Workflow
from sonder_envs.errors import InputError, unknown
from sonder_envs.inputs import validate, whole_arguments
from sonder_envs.plugins import load_object

if TYPE_CHECKING:
    import pandas

    from sonder.experiments.study import Study


class Parts(NamedTuple):
    """They are imported on use, so that a mistake is answered at once."""

    study: str
    pages: str
    """The module that shows it, as `sonder.reports.studies` describes."""
    options: tuple[str, ...] = ()
    """Those that it takes besides the seeds."""


STUDIES = {
    "cooperation": Parts(
        "sonder.experiments.cooperation_study.plan:CooperationStudy",
        "sonder.reports.cooperation.study",
    ),
    "dilemmas": Parts(
        "sonder.experiments.dilemmas_study:DilemmasStudy",
        "sonder.reports.dilemmas_study",
        ("rounds",),
    ),
    "emote": Parts(
        "sonder.experiments.emote_study.plan:EmoteStudy",
        "sonder.reports.emote_study.page",
        ("rounds", "ablations"),
    ),
    "inference": Parts(
        "sonder.experiments.inference_study.plan:InferenceStudy",
        "sonder.reports.inference_study",
        ("rounds", "agents"),
    ),
}


@dataclass(frozen=True, repr=False)
class StudyResult(Reported):
    summary: dict[str, Any] = field(repr=False)

    def parts(self) -> Iterator[Part]:
        yield from self._pages.study_parts(self.summary)
        yield f"Report:  {self.report}"
        for heading, name in (("Figures:", FIGURES), ("Tables: ", TABLES), ("Numbers:", CSV)):
            if (self.path / name).exists():
                yield f"{heading} {self.path / name}"

    def frame(self) -> "pandas.DataFrame":
        """What results.csv holds."""
        return self._pages.every_figure(self.summary).frame()

    @property
    def _pages(self) -> Any:
        return import_module(STUDIES[self.summary["study"]].pages)


class Reproduction(Workflow[StudyResult]):
    @cached_property
    def study(self) -> "Study":
        return load_object(STUDIES[self.folder.config()["study"]].study).read(self.folder)

    def work(self) -> dict[str, Any]:
        self._paths = self.study.run(self.folder, self.options)
        return self.study.summarize(self._paths)

    def write_report(self, summary: dict[str, Any]) -> None:
        pages = import_module(STUDIES[self.study.study].pages)
        pages.write_study_files(self.folder.path, summary, self._paths)

    def result(self) -> StudyResult:
        return StudyResult(self.folder.path, self.study.with_fresh_estimates(self.folder.summary()))


@whole_arguments
def reproduce(
    study: str,
    *,
    seed: int | None = None,
    seeds: int | None = None,
    rounds: int | None = None,
    ablations: bool = False,
    agents: int | None = None,
    out: PathLike | None = None,
    address: str | None = None,
    cores: int | None = None,
    progress: bool = False,
) -> StudyResult:
    """Runs a study, by default on its own seeds, and sets the results beside its source's.

    `rounds` is for all but `cooperation`, `ablations` for `emote`, and `agents` for `inference`.
    """
    if study not in STUDIES:
        raise unknown("study", study, STUDIES)
    named = {
        "seed": seed,
        "seeds": seeds,
        "rounds": rounds,
        "ablations": ablations or None,
        "agents": agents,
    }
    given = {key: value for key, value in named.items() if value is not None}
    for option in sorted(given.keys() - {"seed", "seeds", *STUDIES[study].options}):
        takers = " or ".join(repr(name) for name, each in STUDIES.items() if option in each.options)
        raise InputError(f"{option} is for the study {takers}, not {study!r}")
    config = validate(load_object(STUDIES[study].study), {"study": study, **given}, "").planned()
    return Reproduction.start(config, out, RunOptions(address, cores, progress).checked())
