"""`sonder.report`, and the page that a training run writes for itself."""

from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sonder.reports.exports import destination, redraw
from sonder.reports.inputs import COLLECTIONS, Found, find_runs
from sonder.reports.training.comparisons import DEFAULT_BASELINE, comparisons
from sonder.reports.training.groups import GameRuns, group_by_game
from sonder.runs.estimates import Estimate
from sonder.runs.folder import BASELINE, REPORT, PathLike, RunFolder
from sonder.runs.trust import named_code
from sonder.training.stored import StoredRun
from sonder_envs.errors import InputError, unknown

# A sweep or a study has a report.html of its own.
RUNS_OF_A_COLLECTION = "runs.html"


@dataclass(frozen=True)
class Report:
    path: Path
    pdfs: list[Path] = field(default_factory=list)
    metrics: dict[str, dict[str, dict[str, Estimate]]] = field(default_factory=dict, repr=False)
    """By game, row and metric."""
    differences: dict[str, dict[str, dict[str, Estimate]]] = field(default_factory=dict, repr=False)
    """Each row less its baseline, in the same way."""


def report(
    *paths: PathLike,
    out: PathLike | None = None,
    baseline: PathLike | None = None,
    pdf: PathLike | None = None,
    trust: Collection[str] = (),
) -> Report:
    """Writes one self-contained page about finished runs, sweeps or studies.

    It goes to `out`, or else to report.html: in the folder if one is named, and here if several.
    In a sweep's or a study's folder it is runs.html. No other result is ever replaced.
    `baseline` is a method, a row's label or a run folder; by default, `selfish`. `pdf` is a folder
    for the figures.
    """
    if not paths:
        raise InputError("name at least one run folder")
    folders = [Path(path).expanduser() for path in paths]
    found = find_runs(folders, trust)
    collects = RunFolder(folders[0]).config().get("command") in COLLECTIONS
    own = folders[0] / (RUNS_OF_A_COLLECTION if collects else REPORT) if len(folders) == 1 else None
    target = destination(out, default=own or Path(REPORT), own=own if baseline is None else None)
    if not found.trained and len(folders) == len(found.cooperated) == 1:
        if baseline is not None or pdf is not None:
            raise InputError("a baseline and PDF figures are for `train` runs, not `cooperate`")
        from sonder.reports.cooperation import page as cooperation

        (run,) = found.cooperated
        return Report(*target.write(cooperation.render_report(run, run.summary()), {}))

    chosen = _chosen_baseline(baseline, group_by_game(found.trained))
    if isinstance(chosen, Path):
        found = find_runs([*folders, chosen], trust)
    from sonder.reports.training.page import render_report

    games = group_by_game(found.trained)
    page, charts = render_report(found, games, chosen, with_pdfs=pdf is not None)
    pdfs = {Path(pdf or "").expanduser() / name: data for name, data in charts.items()}
    return Report(
        *target.write(page, pdfs),
        {game.name: {group.label: group.metrics for group in game.groups} for game in games},
        {g.name: {c.group.label: c.differences for c in comparisons(g, chosen)} for g in games},
    )


def write_run_report(folder: RunFolder, summary: dict[str, Any]) -> None:
    """For a run that is about to write `summary`. The code that it trained with is trusted."""
    from sonder.reports.training.page import render_report

    trust = named_code(folder.config(), folder.path)
    runs = [StoredRun(folder.path, trust, summary)]
    if runs[0].config.baseline:
        runs.append(StoredRun(folder.path / BASELINE, trust))
    page, _ = render_report(Found(runs), group_by_game(runs), DEFAULT_BASELINE)
    redraw(folder.path / REPORT, page)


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
