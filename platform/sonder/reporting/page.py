"""Putting the page together. Every run is in its tables; only the first few are drawn."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sonder.pages.html import render_page
from sonder.reporting import charts, tables
from sonder.reporting.arms import Arm, Group
from sonder.reporting.comparing import RATES, baselines_in, comparisons
from sonder.reporting.finding import Found
from sonder.reporting.gallery import Gallery
from sonder.reporting.portrait import portrait
from sonder.runs.figures import figure, format_figure
from sonder_policies.settings import DEFAULT_METHOD

MOST_GAMES_DRAWN = 4
MOST_CURVES = 4
MOST_PORTRAITS = 4


def render_report(
    found: Found, groups: Sequence[Group], baseline: str | Path, gallery: Gallery
) -> str:
    portrayed = _portrayed([group for group in groups[:MOST_GAMES_DRAWN] if group.problem.text])
    arms = [arm for group in groups if group.problem.text for arm in group.arms]
    sections = [
        _results(group, baseline)
        | _drawings(group, baseline, portrayed, gallery, drawn=place < MOST_GAMES_DRAWN)
        for place, group in enumerate(groups)
    ]
    cooperated = [
        [folder.path.resolve().name]
        + [
            format_figure(figure(folder.summary()["metrics"][n]["per_seed"], n), 1)
            for n in ("test_steps", "optimal_steps")
        ]
        for folder in found.cooperated
    ]
    runs = len(found.trained) + len(cooperated)
    return render_page(
        "sonder.reporting",
        "report.html",
        title=_title(groups, runs),
        runs=runs,
        sections=sections,
        cooperated=tables.Table(["Run", "test steps", "optimal steps"], cooperated),
        unfinished=found.unfinished,
        unportrayed=len(arms) > len(portrayed) or len(groups) > MOST_GAMES_DRAWN,
        portrayed=len(portrayed),
        most_games=MOST_GAMES_DRAWN,
    )


def _title(groups: Sequence[Group], runs: int) -> str:
    if len(groups) != 1:
        return f"{runs} runs in {len(groups)} games" if groups else f"{runs} cooperative runs"
    methods = [arm.method for arm in groups[0].arms]
    named = len(set(methods)) == len(methods) <= 2
    return f"{groups[0].name}: {' beside '.join(methods) if named else f'{runs} runs'}"


def _portrayed(groups: Sequence[Group]) -> list[Arm]:
    """An arm of each game in turn. Those with a model of the others have the most to show."""

    def interest(arm: Arm) -> tuple[bool, bool]:
        return arm.settings["imagination"] == "none", arm.method != DEFAULT_METHOD

    ranked = [pair for group in groups for pair in enumerate(sorted(group.arms, key=interest))]
    return [arm for _, arm in sorted(ranked, key=lambda pair: pair[0])[:MOST_PORTRAITS]]


def _results(group: Group, baseline: str | Path) -> dict[str, Any]:
    metrics, compared = charts.main_metrics(group.problem.task), comparisons(group, baseline)
    against = {each.baseline.label for each in compared}
    subjects = [each.arm for each in compared] or group.arms
    rest = [name for name in group.problem.task.outcomes if name not in metrics]
    return {
        "name": group.name,
        "headline": _headline(subjects[0], compared[0].baseline if compared else None, metrics)
        if len(subjects) == 1
        else [],
        "episodes": sorted({arm.settings["episodes"] for arm in group.arms}),
        "one_seed": any(len(arm.seeds) == 1 for arm in group.arms),
        "results": tables.results(group.arms, metrics),
        "more_results": tables.results(group.arms, rest) if rest else None,
        "differences": tables.differences(compared, metrics) if compared else None,
        "against": against.pop() if len(against) == 1 else "the nearest baseline",
        "lacks_baseline": len(group.arms) > 1 and not compared,
        "sources": tables.sources(group.arms),
    }


def _headline(arm: Arm, baseline: Arm | None, metrics: Sequence[str]) -> list[tuple[str, ...]]:
    def beside(name: str) -> str:
        if baseline is None or name not in baseline.metrics:
            return ""
        return f"{baseline.label}: {baseline.metrics[name]['mean']:.1%}"

    rates = [name for name in metrics if name in RATES and name in arm.metrics]
    return [(name, f"{arm.metrics[name]['mean']:.1%}", beside(name)) for name in rates]


def _drawings(
    group: Group, baseline: str | Path, portrayed: Sequence[Arm], gallery: Gallery, drawn: bool
) -> dict[str, Any]:
    task, problem = group.problem.task, group.problem
    plainest = sorted(group.arms, key=lambda arm: len(arm.changes))
    wanted = [*baselines_in(group, baseline)[:1], *portrayed, *plainest]
    kept = [arm for arm in dict.fromkeys(wanted) if arm in group.arms][: charts.MOST_ARMS]
    arms = [arm for arm in group.arms if drawn and arm in kept]
    curves = {
        metric: gallery.chart(
            f"{group.name}-curve-{metric}",
            charts.learning_curves(arms, metric, f"{group.name}: {metric}"),
        )
        for metric in charts.main_metrics(task)[:MOST_CURVES]
        if any(f"episodes/{metric}" in run.curves for arm in arms for run in arm.runs)
    }
    rewards = []
    for seat in task.others:
        agent = task.agents[seat]
        if task.has_events and any(arm.inferred_rewards.get(agent) for arm in arms):
            chart = charts.reward_bars(arms, agent, task, f"{group.name}: rewards of {agent}")
            true = problem.true_rewards(seat) if problem.text else None
            source = gallery.chart(f"{group.name}-rewards-{agent}", chart)
            rewards.append((agent, source, tables.rewards(group, arms, seat, true)))
    return {
        "curves": curves,
        "rewards": rewards,
        "arms": len(group.arms),
        "arms_drawn": len(arms),
        "portraits": [
            portrait(arm.runs[0], arm.label, f"{group.name}-{arm.label}", gallery)
            for arm in portrayed
            if arm in group.arms
        ],
    }
