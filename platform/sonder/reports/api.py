"""`sonder.report`, and the page that a training run writes for itself."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sonder.display import Displayed, Part
from sonder.reports.exports import destination, redraw, require_folder
from sonder.reports.inputs import COLLECTIONS, Found, find_runs
from sonder.reports.training.comparisons import DEFAULT_BASELINE, comparisons
from sonder.reports.training.groups import GameRuns, group_by_game
from sonder.runs.estimates import Estimate
from sonder.runs.folder import BASELINE, REPORT, PathLike, RunFolder
from sonder.runs.schema import ValuesSummary
from sonder.runs.trust import named_code
from sonder.tables import Table
from sonder.training.stored import StoredRun
from sonder_envs.errors import InputError, unknown

if TYPE_CHECKING:
    from sonder.reports.html import Page

# A sweep or a study has a report.html of its own.
RUNS_OF_A_COLLECTION = "runs.html"


@dataclass(frozen=True, repr=False)
class Report(Displayed):
    path: Path
    pdfs: list[Path] = field(default_factory=list)
    metrics: dict[str, dict[str, dict[str, Estimate]]] = field(default_factory=dict, repr=False)
    """By game, row and metric."""
    differences: dict[str, dict[str, dict[str, Estimate]]] = field(default_factory=dict, repr=False)
    """Each row less its baseline, in the same way."""
    latex_files: list[Path] = field(default_factory=list)
    shown: list[Table] = field(default_factory=list)
    """The page's tables of results."""

    def parts(self) -> Iterator[Part]:
        yield from self.shown
        yield from self.paths()

    def paths(self) -> Iterator[str]:
        yield f"Report:  {self.path}"
        for heading, files in (("Figures:", self.pdfs), ("Tables: ", self.latex_files)):
            if files:
                yield f"{heading} {files[0].parent} ({len(files)} {files[0].suffix} files)"


def report(
    *paths: PathLike,
    out: PathLike | None = None,
    baseline: PathLike | None = None,
    pdf: PathLike | None = None,
    latex: PathLike | None = None,
    trust: Collection[str] = (),
) -> Report:
    """Writes one self-contained page about finished runs, sweeps or studies.

    It goes to `out`, or else to report.html: in the folder if one is named, and here if several.
    In a sweep's or a study's folder it is runs.html. No other result is ever replaced.
    `baseline` is a method, a row's label or a run folder; by default, `selfish`. `pdf` is a folder
    for the charts, and `latex` one for the tables.
    """
    if not paths:
        raise InputError("name at least one run folder")
    folders = [Path(path).expanduser() for path in paths]
    commands = [RunFolder(folder).config().get("command") for folder in folders]
    found = Found() if commands == ["infer"] else find_runs(folders, trust)
    name = RUNS_OF_A_COLLECTION if commands[0] in COLLECTIONS else REPORT
    own = folders[0] / name if len(folders) == 1 else None
    target = destination(out, default=own or Path(REPORT), own=own if baseline is None else None)
    require_folder(pdf, "--pdf")
    require_folder(latex, "--latex")
    if baseline is not None and not found.trained:
        raise InputError("a baseline is for `train` runs, and there is none here")

    chosen = _chosen_baseline(baseline, group_by_game(found.trained))
    if isinstance(chosen, Path):
        found = find_runs([*folders, chosen], trust)
    games = group_by_game(found.trained)
    if commands in (["infer"], ["cooperate"]):
        pages = [_page_of_one(RunFolder(folders[0]), found)]
    else:
        from sonder.reports.training.page import render_report

        pages = [render_report(found, games, chosen)]
    if pdf is not None or latex is not None:
        sweeps = [f for f, command in zip(folders, commands, strict=True) if command == "sweep"]
        pages += [_own_page_of_sweep(RunFolder(folder)) for folder in sweeps]
    path, files = target.write(pages[0].html, _exports(pages, pdf, latex))
    return Report(
        path,
        [file for file in files if file.suffix == ".pdf"],
        {game.name: {group.label: group.metrics for group in game.groups} for game in games},
        {g.name: {c.group.label: c.differences for c in comparisons(g, chosen)} for g in games},
        [file for file in files if file.suffix == ".tex"],
        sorted((t for t in pages[0].tables if t.title), key=lambda t: "results" not in t.title),
    )


def write_run_report(folder: RunFolder, summary: dict[str, Any]) -> None:
    """For a run that is about to write `summary`. The code that it trained with is trusted."""
    from sonder.reports.training.page import render_report

    trust = named_code(folder.config(), folder.path)
    runs = [StoredRun(folder.path, trust, summary)]
    if runs[0].config.baseline:
        runs.append(StoredRun(folder.path / BASELINE, trust))
    page = render_report(Found(runs), group_by_game(runs), DEFAULT_BASELINE)
    redraw(folder.path / REPORT, page.html)


def _page_of_one(folder: RunFolder, found: Found) -> "Page":
    """Of a `cooperate` run, or of what `infer` found."""
    if found.cooperated:
        from sonder.reports.cooperation.page import render_report

        return render_report(found.cooperated[0], found.cooperated[0].summary())
    from sonder.reports import values

    ValuesSummary.check(folder.summary(), folder.path)
    return values.render_report(folder.config(), folder.summary())


def _own_page_of_sweep(folder: RunFolder) -> "Page":
    from sonder.experiments.cells import SweepConfig
    from sonder.experiments.planner import plan
    from sonder.experiments.results import gather
    from sonder.reports.sweep import render_report
    from sonder.runs.storage import file_names

    config = SweepConfig.read(folder)
    return render_report(config, gather(folder, config, plan(config, file_names(folder.path))), {})


def _exports(
    pages: list["Page"], pdf: PathLike | None, latex: PathLike | None
) -> dict[Path, bytes]:
    from sonder.reports.html import Page

    whole = Page(
        pictures=[picture for page in pages for picture in page.pictures],
        tables=[table for page in pages for table in page.tables],
        overflow=(picture for page in pages for picture in page.overflow),
    )
    return {
        Path(place).expanduser() / name: content
        for place, export in ((pdf, whole.pdfs), (latex, whole.latex))
        if place is not None
        for name, content in export().items()
    }


def _chosen_baseline(baseline: PathLike | None, games: list[GameRuns]) -> str | Path:
    if baseline is None:
        return DEFAULT_BASELINE
    names = {name: None for game in games for g in game.groups for name in (g.method, g.label)}
    if isinstance(baseline, str) and baseline in names:
        return baseline
    path = Path(baseline).expanduser()
    if not (path.is_dir() or len(path.parts) > 1):
        raise unknown("baseline", str(baseline), names)
    if StoredRun(path).problem.model_dump() not in [g.problem.model_dump() for g in games]:
        raise InputError(f"the baseline {path} was trained in another game than these runs")
    return path
