"""`sonder.report`, and the page that a training run writes for itself."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from sonder.emote.config import read_config
from sonder.emote.result import BASELINE
from sonder.reporting.finding import COLLECTIONS, Found, find_runs, open_run
from sonder.reporting.saving import REPORT, free_names, is_own_page, redraw, require_ours, save
from sonder.runs.figures import Figure
from sonder.runs.folder import PathLike, RunFolder
from sonder_envs.errors import InputError, unknown
from sonder_policies.settings import PARTS

if TYPE_CHECKING:
    from sonder.reporting.arms import Group

# A sweep or a study has a report.html of its own.
RUNS_OF_A_COLLECTION = "runs.html"


@dataclass(frozen=True)
class Report:
    path: Path
    pdfs: list[Path] = field(default_factory=list)
    metrics: dict[str, dict[str, dict[str, Figure]]] = field(default_factory=dict, repr=False)
    """By game, row and metric."""
    differences: dict[str, dict[str, dict[str, Figure]]] = field(default_factory=dict, repr=False)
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
    with _writing():
        target = _destination(folders, out, is_alone=len(folders) == 1 and baseline is None)
    if not found.trained and len(folders) == len(found.cooperated) == 1:
        if baseline is not None or pdf is not None:
            raise InputError("a baseline and PDF figures are for `train` runs, not `cooperate`")
        return Report(*_write(target, _cooperation_report(found.cooperated[0]), {}))
    from sonder.reporting.arms import group_runs
    from sonder.reporting.comparing import comparisons

    chosen = _chosen_baseline(baseline, group_runs(found.trained))
    if isinstance(chosen, Path):
        found = find_runs([*folders, chosen], trust)
    from sonder.reporting.gallery import Gallery
    from sonder.reporting.page import render_report

    groups, gallery = group_runs(found.trained), Gallery(exports=pdf is not None)
    page = render_report(found, groups, chosen, gallery)
    pdfs = {Path(pdf or "").expanduser() / name: data for name, data in gallery.pdfs.items()}
    return Report(
        *_write(target, page, pdfs),
        {group.name: {arm.label: arm.metrics for arm in group.arms} for group in groups},
        {g.name: {c.arm.label: c.differences for c in comparisons(g, chosen)} for g in groups},
    )


def write_run_report(folder: RunFolder, summary: dict[str, Any]) -> None:
    """For a run that is about to write `summary`. The code that it trained with is trusted."""
    from sonder.reporting.arms import group_runs
    from sonder.reporting.comparing import DEFAULT_BASELINE
    from sonder.reporting.gallery import Gallery
    from sonder.reporting.page import render_report

    config = read_config(folder)
    trust = [*config.problem.code, *(getattr(config.settings, part) for part in PARTS)]
    runs = [open_run(folder.path, trust, summary)]
    if config.baseline:
        runs.append(open_run(folder.path / BASELINE, trust))
    page = render_report(Found(runs), group_runs(runs), DEFAULT_BASELINE, Gallery(exports=False))
    redraw(folder.path / REPORT, page)


def _cooperation_report(folder: RunFolder) -> str:
    from sonder.cooperation.config import saved_config, saved_summary
    from sonder.cooperation.report import render_report
    from sonder.cooperation.results import read_arrays

    return render_report(saved_config(folder), read_arrays(folder.path), saved_summary(folder))


class _Destination(NamedTuple):
    path: Path
    chosen_by: Literal["the folder", "the user", "default"]


def _destination(folders: list[Path], out: PathLike | None, is_alone: bool) -> _Destination:
    collects = RunFolder(folders[0]).config().get("command") in COLLECTIONS
    own = folders[0] / (RUNS_OF_A_COLLECTION if collects else REPORT)
    path, is_named = own if len(folders) == 1 else Path(REPORT), False
    if out is not None:
        path = Path(out).expanduser()
        is_named = not (path.is_dir() or str(out).endswith(os.sep))
        path = path if is_named else path / REPORT
    require_ours(path)
    if is_alone and path.resolve() == own.resolve():
        return _Destination(path, "the folder")
    if is_named and is_own_page(path):
        raise InputError(f"{path} is its folder's own page; choose another --out")
    return _Destination(path, "the user" if is_named else "default")


def _write(target: _Destination, page: str, pdfs: dict[Path, bytes]) -> tuple[Path, list[Path]]:
    """Writes nothing if a user's file is in the way."""
    with _writing():
        path, pdfs = target.path, free_names(pdfs)
        if target.chosen_by == "default":
            (path,) = free_names({path: page.encode()})
        save(pdfs)
        if target.chosen_by == "the folder":
            redraw(path, page)
        else:
            save({path: page})
    return path, list(pdfs)


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write to {error.filename}: {error.strerror}") from None


def _chosen_baseline(baseline: PathLike | None, groups: list["Group"]) -> str | Path:
    from sonder.reporting.comparing import DEFAULT_BASELINE

    if baseline is None:
        return DEFAULT_BASELINE
    names = {name: None for group in groups for a in group.arms for name in (a.method, a.label)}
    if isinstance(baseline, str) and baseline in names:
        return baseline
    path = Path(baseline).expanduser()
    if not (path.is_dir() or len(path.parts) > 1):
        raise unknown("baseline", str(baseline), names)
    if open_run(path, ()).problem.model_dump() not in [g.problem.model_dump() for g in groups]:
        raise InputError(f"the baseline {path} was trained in another game than these runs")
    return path
