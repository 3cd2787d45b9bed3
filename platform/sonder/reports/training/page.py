"""Putting the page together. Every run is in its tables; only the first few are drawn."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sonder.reports.charts import Gallery
from sonder.reports.html import render_page
from sonder.reports.inputs import Found
from sonder.reports.tables import Table
from sonder.reports.training import charts, tables
from sonder.reports.training.comparisons import baselines_in, comparisons
from sonder.reports.training.groups import GameRuns, RunGroup, stated_by_label
from sonder.reports.training.portraits import closer_look
from sonder.runs.estimates import RATES, estimate, format_estimate
from sonder_policies.settings import DEFAULT_METHOD

MOST_GAMES_DRAWN = 4
MOST_CURVES = 4
MOST_PORTRAITS = 4
STEPS = ("test_steps", "optimal_steps")


def render_report(
    found: Found, games: Sequence[GameRuns], baseline: str | Path, with_pdfs: bool = False
) -> tuple[str, dict[str, bytes]]:
    """The page, and its charts as PDF by file name."""
    gallery = Gallery(with_pdfs)
    portrayed = _portrayed([game for game in games[:MOST_GAMES_DRAWN] if game.problem.can_draw])
    groups = [group for game in games if game.problem.can_draw for group in game.groups]
    sections = [
        _results(game, baseline)
        | _drawings(game, baseline, portrayed, gallery, drawn=place < MOST_GAMES_DRAWN)
        for place, game in enumerate(games)
    ]
    cooperated = [
        [folder.path.resolve().name, *(_steps(folder.summary(), name) for name in STEPS)]
        for folder in found.cooperated
    ]
    runs = len(found.trained) + len(cooperated)
    page = render_page(
        "training.html",
        title=_title(games, runs),
        sections=sections,
        cooperated=Table(["Run", "test steps", "optimal steps"], cooperated),
        unfinished=found.unfinished,
        unportrayed=len(groups) > len(portrayed) or len(games) > MOST_GAMES_DRAWN,
        portrayed=len(portrayed),
        most_games=MOST_GAMES_DRAWN,
    )
    return page, gallery.pdfs


def _steps(summary: dict[str, Any], name: str) -> str:
    metric = summary["metrics"].get(name)
    return format_estimate(metric and estimate(metric["per_seed"], name), 1)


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
        "headline": _headline(subjects[0], compared[0].baseline if compared else None, metrics)
        if len(subjects) == 1
        else [],
        "episodes": sorted({group.settings["episodes"] for group in game.groups}),
        "one_seed": any(len(group.seeds) == 1 for group in game.groups),
        "results": tables.results(game.groups, metrics),
        "more_results": tables.results(game.groups, rest) if rest else None,
        "differences": tables.differences(compared, metrics) if compared else None,
        "against": against.pop() if len(against) == 1 else "the nearest baseline",
        "lacks_baseline": len(game.groups) > 1 and not compared,
        "sources": tables.sources(game.groups),
    }


def _headline(
    group: RunGroup, baseline: RunGroup | None, metrics: Sequence[str]
) -> list[tuple[str, ...]]:
    def beside(name: str) -> str:
        if baseline is None or name not in baseline.metrics:
            return ""
        return f"{baseline.label}: {baseline.metrics[name]['mean']:.1%}"

    rates = [name for name in metrics if name in RATES and name in group.metrics]
    return [(name, f"{group.metrics[name]['mean']:.1%}", beside(name)) for name in rates]


def _drawings(
    game: GameRuns,
    baseline: str | Path,
    portrayed: Sequence[RunGroup],
    gallery: Gallery,
    drawn: bool,
) -> dict[str, Any]:
    task, problem = game.problem.task, game.problem
    plainest = sorted(game.groups, key=lambda group: len(group.changes))
    wanted = [*baselines_in(game, baseline)[:1], *portrayed, *plainest]
    kept = [group for group in dict.fromkeys(wanted) if group in game.groups][: charts.MOST_GROUPS]
    groups = [group for group in game.groups if drawn and group in kept]
    curves = {
        metric: gallery.chart(
            f"{game.name}-curve-{metric}",
            charts.learning_curves(groups, metric, f"{game.name}: {metric}"),
        )
        for metric in charts.main_metrics(task)[:MOST_CURVES]
        if any(f"episodes/{metric}" in run.curves for group in groups for run in group.runs)
    }
    rewards = []
    for seat in task.others:
        agent = task.agents[seat]
        if any(group.inferred_rewards.get(agent) for group in groups):
            stated = stated_by_label(groups, agent)
            chart = charts.reward_bars(groups, stated, agent, f"{game.name}: rewards of {agent}")
            true = problem.true_rewards(seat)
            source = gallery.chart(f"{game.name}-rewards-{agent}", chart)
            said = {group.label: each for group in groups if (each := group.sentences(agent))}
            rewards.append((agent, source, tables.rewards(game, groups, seat, true), said))
    return {
        "curves": curves,
        "rewards": rewards,
        "groups": len(game.groups),
        "groups_drawn": len(groups),
        "portraits": [
            closer_look(group.runs[0], group.label, f"{game.name}-{group.label}", gallery)
            for group in portrayed
            if group in game.groups
        ],
    }
