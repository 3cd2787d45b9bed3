"""The dilemmas study's results as a page, a CSV file and terminal tables."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from sonder.display import Part
from sonder.experiments import dilemmas_study as plan
from sonder.reports.charts import Picture
from sonder.reports.html import render_page
from sonder.reports.studies import save_study
from sonder.reports.training import charts, schelling
from sonder.reports.training.groups import RunGroup
from sonder.reports.training.story import about
from sonder.runs.columns import column, results_table
from sonder.tables import Table
from sonder.training.crossplay import CrossPlay
from sonder.training.stored import StoredRun

TEAM = "team_return"


def study_parts(summary: dict[str, Any]) -> Iterator[Part]:
    yield _team_returns(summary)
    yield f"{_hidden_tastes(summary)}\n"
    yield CrossPlay(**summary["crossplay"]).tables[0]


def write_study_files(folder: Path, summary: dict[str, Any], paths: Mapping[str, Path]) -> None:
    page = render_page(
        "dilemmas_study.html",
        summary=summary,
        team_returns=_team_returns(summary),
        hidden_tastes=_hidden_tastes(summary),
        crossplay=CrossPlay(**summary["crossplay"]).tables[0],
        games=[_section(summary, game, paths) for game in plan.ROWS],
    )
    save_study(folder, page, every_figure(summary))


def every_figure(summary: dict[str, Any]) -> Table:
    tables = [
        (game, row, "", metrics)
        for game, rows in summary["games"].items()
        for row, metrics in rows.items()
    ] + [
        (plan.PAIRS, row, partner, metrics)
        for row, beside in summary["crossplay"]["metrics"].items()
        for partner, metrics in beside.items()
    ]
    rows = [
        [*names, metric, seed, value]
        for *names, metrics in tables
        for metric, each in metrics.items()
        for seed, value in enumerate(each["per_seed"], summary["seed"])
    ]
    return Table(["game", "method", "beside", "metric", "seed", "value"], rows, 4)


def _team_returns(summary: dict[str, Any]) -> Table:
    games = summary["games"]
    labels = [*dict.fromkeys(row for rows in plan.ROWS.values() for row in rows), *plan.TEAMS]
    columns = [
        column([rows.get(label, {}).get(TEAM) for label in labels], TEAM) for rows in games.values()
    ]
    names = [f"scripted {label}s" if label in plan.TEAMS else label for label in labels]
    published = ["SocialJax 1.1.0's SVO, second-hand", *map(summary["published"].get, games)]
    note = (
        "shared, svo, inequity-aversion and SocialJax's SVO read the true rewards, and the scripts "
        f"see the whole map. {plan.LIKE_ME} takes the other to want what it wants. SocialJax's "
        "figures are from before a fix to its collisions, so its games differ from these."
    )
    rows = [*zip(names, *columns, strict=True), published]
    return Table(["Method", *games], rows, 1, "Team return, with 95% intervals", note)


def _hidden_tastes(summary: dict[str, Any]) -> str:
    means = {row: each[TEAM]["mean"] for row, each in summary["games"][plan.HIDDEN].items()}
    gains = {row: mean - means["selfish"] for row, mean in means.items()}
    if gains["shared"] <= 0:
        return f"In {plan.HIDDEN}, shared gains nothing over selfish."
    ours, assumed = (gains[row] / gains["shared"] for row in ("perspective", plan.LIKE_ME))
    return (
        f"In {plan.HIDDEN}, perspective has {ours:.0%} of shared's gain over selfish, and "
        f"{plan.LIKE_ME} {assumed:.0%}."
    )


def _section(summary: dict[str, Any], game: str, paths: Mapping[str, Path]) -> dict[str, Any]:
    groups = {
        row: RunGroup([StoredRun(paths[plan.run_name(game, row)])], row) for row in plan.ROWS[game]
    }
    problem, curves = groups["selfish"].runs[0].problem, list(groups.values())
    pictures = [schelling.diagram(groups["perspective"], game)]
    if all(f"episodes/{TEAM}" in group.runs[0].curves for group in curves):
        chart = charts.learning_curves(curves, TEAM, game)
        pictures.insert(0, Picture(f"{game}-curves", chart, "Team return during training"))
    metrics = [name for name in charts.TEAM_METRICS if name in problem.task.outcomes]
    return {
        "name": game,
        "about": about(problem),
        "table": results_table(summary["games"][game], metrics, "Method", f"{game}: results"),
        "pictures": pictures,
    }
