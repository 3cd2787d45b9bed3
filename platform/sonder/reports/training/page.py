"""Putting the page together. Every run is in its tables; only the first few are drawn."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from sonder.reports.charts import Picture
from sonder.reports.html import Page, render_page
from sonder.reports.inputs import Found
from sonder.reports.training import charts, schelling, tables
from sonder.reports.training.comparisons import baselines_in, comparisons
from sonder.reports.training.groups import GameRuns, RunGroup
from sonder.reports.training.others import about_others, judged_seats, rewards_picture
from sonder.reports.training.portraits import closer_look
from sonder.reports.training.story import about
from sonder.runs.columns import column, decimals
from sonder.runs.estimates import RATES, estimate
from sonder.runs.folder import RunFolder
from sonder.tables import Table
from sonder_policies.settings import DEFAULT_METHOD

MOST_GAMES_DRAWN = 4
MOST_CURVES = 4
MOST_PORTRAITS = 4
STEPS = ("test_steps", "optimal_steps")


def render_report(found: Found, games: Sequence[GameRuns], baseline: str | Path) -> Page:
    portrayed = _portrayed([game for game in games[:MOST_GAMES_DRAWN] if game.problem.can_draw])
    drawn = {
        game: _drawn(game, baseline, portrayed) if place < MOST_GAMES_DRAWN else []
        for place, game in enumerate(games)
    }
    page = render_page(
        "training.html",
        title=_title(games, len(found.trained) + len(found.cooperated)),
        sections=[_results(g, baseline) | _drawings(g, drawn[g], portrayed) for g in games],
        cooperated=_cooperated(found.cooperated),
        unfinished=found.unfinished,
        unportrayed=sum(len(g.groups) for g in games if g.problem.can_draw) > len(portrayed),
        portrayed=len(portrayed),
    )
    page.overflow = (picture for game in games for picture in _overflow(game, drawn[game]))
    return page


def _cooperated(folders: Sequence[RunFolder]) -> Table:
    stored = [folder.summary()["metrics"] for folder in folders]
    columns = [
        column([each.get(name) and estimate(each[name]["per_seed"], name) for each in stored], name)
        for name in STEPS
    ]
    names = [folder.path.resolve().name for folder in folders]
    return Table(["Run", *STEPS], list(zip(names, *columns, strict=True)), 1, "cooperation")


def _title(games: Sequence[GameRuns], runs: int) -> str:
    if len(games) != 1:
        return f"{runs} runs in {len(games)} games" if games else f"{runs} cooperative runs"
    methods = [group.method for group in games[0].groups]
    named = len(set(methods)) == len(methods) <= 2
    return f"{games[0].name}: {' beside '.join(methods) if named else f'{runs} runs'}"


def _portrayed(games: Sequence[GameRuns]) -> list[RunGroup]:
    """A group of each game in turn. Those with a model of the others have the most to show."""

    def interest(group: RunGroup) -> tuple[bool, bool]:
        return group.settings["imagination"] == "none", group.method != DEFAULT_METHOD

    ranked = [pair for game in games for pair in enumerate(sorted(game.groups, key=interest))]
    return [group for _, group in sorted(ranked, key=lambda pair: pair[0])[:MOST_PORTRAITS]]


def _results(game: GameRuns, baseline: str | Path) -> dict[str, Any]:
    metrics, compared = charts.main_metrics(game.problem.task), comparisons(game, baseline)
    against = {each.baseline.label for each in compared}
    subjects = [each.group for each in compared] or game.groups
    rest = [name for name in game.problem.task.outcomes if name not in metrics]
    return {
        "name": game.name,
        "about": about(game.problem),
        "headline": _headline(subjects[0], compared[0].baseline if compared else None, metrics)
        if len(subjects) == 1
        else [],
        "episodes": sorted({group.settings["episodes"] for group in game.groups}),
        "one_seed": any(len(group.seeds) == 1 for group in game.groups),
        "results": tables.results(game.groups, metrics, f"{game.name}: results"),
        "more_results": tables.results(game.groups, rest, f"{game.name}: other figures")
        if rest
        else None,
        "differences": tables.differences(compared, metrics, f"{game.name}: differences")
        if compared
        else None,
        "against": against.pop() if len(against) == 1 else "the nearest baseline",
        "lacks_baseline": len(game.groups) > 1 and not compared,
        "sources": tables.sources(game.groups),
    }


def _headline(
    group: RunGroup, baseline: RunGroup | None, metrics: Sequence[str]
) -> list[tuple[str, ...]]:
    def mean(of: RunGroup, name: str) -> str:
        value = of.metrics[name]
        return (
            f"{value['mean']:.1%}" if name in RATES else f"{value['mean']:,.{decimals([value])}f}"
        )

    def beside(name: str) -> str:
        if baseline is None or name not in baseline.metrics:
            return ""
        return f"{baseline.label}: {mean(baseline, name)}"

    labels = {name: f"{name} rate" for name in RATES} | {"team_return": "team return"}
    shown = [name for name in metrics if name in labels and name in group.metrics]
    return [(labels[name], mean(group, name), beside(name)) for name in shown]


def _drawn(game: GameRuns, baseline: str | Path, portrayed: Sequence[RunGroup]) -> list[RunGroup]:
    plainest = sorted(game.groups, key=lambda group: len(group.changes))
    wanted = [*baselines_in(game, baseline)[:1], *portrayed, *plainest]
    kept = [group for group in dict.fromkeys(wanted) if group in game.groups][: charts.MOST_GROUPS]
    return [group for group in game.groups if group in kept]


def _drawings(
    game: GameRuns, groups: Sequence[RunGroup], portrayed: Sequence[RunGroup]
) -> dict[str, Any]:
    return {
        "others": about_others(game, groups),
        "curves": list(_curves(game, groups, slice(MOST_CURVES))),
        "groups": len(game.groups),
        "groups_drawn": len(groups),
        "schelling": [
            schelling.diagram(group, game.name)
            for group in portrayed
            if group in game.groups and schelling.has_diagram(group)
        ],
        "portraits": [
            closer_look(group.runs[0], group.label, f"{game.name}-{group.label}")
            for group in portrayed
            if group in game.groups
        ],
    }


def _curves(game: GameRuns, groups: Sequence[RunGroup], which: slice) -> Iterator[Picture]:
    for metric in charts.main_metrics(game.problem.task)[which]:
        if any(f"episodes/{metric}" in run.curves for group in groups for run in group.runs):
            chart = charts.learning_curves(groups, metric, game.name)
            yield Picture(f"{game.name}-curve-{metric}", chart, f"{metric} during training")


def _overflow(game: GameRuns, drawn: Sequence[RunGroup]) -> Iterator[Picture]:
    """The curves and the rows that the page has no room for."""
    yield from _curves(game, drawn, slice(MOST_CURVES, None))
    rest = [group for group in game.groups if group not in drawn]
    for first in range(0, len(rest), charts.MOST_GROUPS):
        groups = rest[first : first + charts.MOST_GROUPS]
        yield from _curves(game, groups, slice(None))
        for seat in judged_seats(game, groups):
            yield rewards_picture(game, groups, game.problem.task.agents[seat])
