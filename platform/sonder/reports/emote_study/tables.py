"""The study's tables, from its summary, for the terminal, the page and CSV."""

from collections.abc import Iterator, Sequence
from typing import Any

from sonder.experiments.emote_study import plan
from sonder.experiments.emote_study.plan import Case
from sonder.experiments.emote_study.published import TABLE_1, TABLE_2
from sonder.reports.tables import Table
from sonder.runs.estimates import Estimate, Sample, difference, format_estimate

Summary = dict[str, Any]
EVENTS = ("own_pellet", "harmed", "button", "step")
RETURNS = ("return/learner", "return/other")


def performance(summary: Summary, game: str) -> Table:
    """One game of the paper's Table 1."""
    rows = []
    for method in methods_in(summary):
        metrics, row = _run(summary, game, method)["metrics"], [method]
        for rate, published in TABLE_1[game].items():
            row += [format_estimate(metrics[rate], 3), _printed(published.get(method))]
        rows.append(row + _returns(metrics))
    rates = (header for rate in TABLE_1[game] for header in (rate, "paper"))
    return Table(["Method", *rates, *RETURNS], rows)


def status(summary: Summary, game: str) -> Table:
    """One game of the paper's Table 2."""
    rows = []
    for method in plan.IMAGINING_METHODS:
        ours, row = _run(summary, game, method)["imagined_status"], [method]
        for value, printed in zip(ours, TABLE_2[game].get(method, [None] * 2), strict=True):
            row += [format_estimate(value), _printed(printed)]
        rows.append(row)
    return Table(["Method", "0 becomes", "paper", "1 becomes", "paper"], rows)


def rewards(summary: Summary, game: str) -> Table:
    """The main numbers behind one panel of the paper's Figure 4."""
    inferred = inferred_by_method(summary, game)
    seen = [table for method, table in inferred.items() if method != "oracle"]
    events = [event for event in EVENTS if any(event in table for table in seen)]
    rows = [
        [method, *(format_estimate(table.get(event), 1) for event in events)]
        for method, table in inferred.items()
    ]
    return Table(["Method", *events], rows)


def departures(summary: Summary, game: str) -> Table:
    runs = {name: _run(summary, game, plan.ABLATED_METHOD, name) for name in ("", *plan.VARIANTS)}
    events = [event for event in EVENTS[:2] if any(event in _inferred(r) for r in runs.values())]
    rows = [
        [
            name.replace("_", " ") or "all repairs",
            *(format_estimate(run["metrics"][rate], 3) for rate in TABLE_1[game]),
            *_returns(run["metrics"]),
            *(format_estimate(_inferred(run).get(event), 1) for event in events),
        ]
        for name, run in runs.items()
    ]
    return Table([plan.ABLATED_METHOD, *TABLE_1[game], *RETURNS, *events], rows)


def memory(summary: Summary, game: str) -> Table:
    rows = []
    for method in plan.METHODS_WITHOUT_MEMORY:
        run = _run(summary, game, method)
        for rate in TABLE_1[game]:
            kept, lost = run["metrics"][rate], run["metrics_without_memory"][rate]
            ours, theirs = (Sample(rate, v["per_seed"], summary["episodes"]) for v in (lost, kept))
            change = format_estimate(difference(ours, theirs, paired=True), 3, "+")
            rows.append([method, rate, format_estimate(kept, 3), format_estimate(lost, 3), change])
    return Table(["Method", "Rate", "with memory", "without", "change"], rows, 2)


def titled_tables(summary: Summary) -> Iterator[tuple[str, Table]]:
    for game in plan.GAMES:
        yield f"Table 1, {game}", performance(summary, game)
    for game in TABLE_2:
        yield f"Table 2, the status in the empathetic state in {game}", status(summary, game)
    for game in plan.GAMES:
        yield f"Figure 4, inferred rewards in {game}", rewards(summary, game)
    if summary["ablations"]:
        for game in plan.ABLATED_GAMES:
            yield f"Departures from equation 2, {game}", departures(summary, game)
        for game in plan.GAMES:
            yield f"The memory of visits, {game}", memory(summary, game)


def every_figure(summary: Summary) -> Table:
    """Every figure of every run, one a row, beside the paper's where it gives one."""
    rows, bounds = [], ("mean", "low", "high")
    for run in summary["runs"].values():
        case = Case(*(run[key] for key in Case._fields))
        statuses = [f"imagined_status/{value}" for value in (0, 1)]
        figures = {
            **run["metrics"],
            **{f"inferred/{event}": value for event, value in _inferred(run).items()},
            **dict(zip(statuses, run.get("imagined_status", []), strict=False)),
            **{f"without_memory/{k}": v for k, v in run.get("metrics_without_memory", {}).items()},
        }
        published = {rate: row.get(case.method) for rate, row in TABLE_1[case.game].items()}
        published |= zip(statuses, TABLE_2.get(case.game, {}).get(case.method, []), strict=False)
        for name, value in figures.items():
            printed = (None if case.variant else published.get(name)) or (None, None)
            rows.append([*case, name, *(value[bound] for bound in bounds), *printed])
    return Table([*Case._fields, "figure", *bounds, "paper_mean", "paper_spread"], rows)


def methods_in(summary: Summary) -> list[str]:
    return [m for m in plan.METHODS if Case(plan.GAMES[0], m).name in summary["runs"]]


def inferred_by_method(summary: Summary, game: str) -> dict[str, dict[str, Estimate]]:
    tables = {method: _inferred(_run(summary, game, method)) for method in methods_in(summary)}
    return {method: table for method, table in tables.items() if table}


def _returns(metrics: dict[str, Estimate]) -> list[str]:
    return [format_estimate(metrics[name], 1) for name in RETURNS]


def _run(summary: Summary, game: str, method: str, variant: str = "") -> dict[str, Any]:
    return summary["runs"][Case(game, method, variant).name]


def _inferred(run: dict[str, Any]) -> dict[str, Estimate]:
    """Each of the study's games has one other agent."""
    return next(iter(run["inferred_rewards"].values()), {})


def _printed(published: Sequence[float] | None) -> str:
    if published is None:
        return ""
    mean, spread = published
    return f"{mean:.{2 if round(mean, 2) == mean else 3}f} ± {spread:.2f}"
