"""The study's tables, from its summary, for the terminal, the page and CSV."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sonder.experiments.emote_study import plan
from sonder.experiments.emote_study.plan import Case
from sonder.experiments.emote_study.published import TABLE_1, TABLE_2
from sonder.runs.columns import column, figure, mark_best, results_table
from sonder.runs.estimates import Estimate, Sample, difference, estimate
from sonder.runs.metrics import event_note
from sonder.tables import Table

Summary = dict[str, Any]
EVENTS = ("own_pellet", "harmed", "button", "step")
RETURNS = ("return/learner", "return/other")


def pair_returns(summary: Summary) -> Table:
    """What the learner and the other earn together, under each method."""

    def summed(game: str, method: str) -> Estimate:
        metrics = _run(summary, game, method)["metrics"]
        return estimate(np.sum([metrics[name]["per_seed"] for name in RETURNS], axis=0))

    methods = methods_in(summary)
    columns = [column([summed(game, method) for method in methods]) for game in plan.GAMES]
    for cells in columns:
        mark_best(cells, "team_return")
    note = "Bold marks the best mean. These intervals are over seeds alone."
    rows = list(zip(methods, *columns, strict=True))
    return Table(["Method", *plan.GAMES], rows, 1, "The two agents' returns, summed", note)


def performance(summary: Summary, game: str) -> Table:
    """One game of the paper's Table 1."""
    metrics = {method: _run(summary, game, method)["metrics"] for method in methods_in(summary)}
    ours = results_table(metrics, [*TABLE_1[game], *RETURNS], "Method", f"Table 1, {game}")
    headers, rows = list(ours.headers), [list(row) for row in ours.rows]
    for rate, published in TABLE_1[game].items():
        place = headers.index(rate) + 1
        for row in (headers, *rows):
            row.insert(place, "paper" if row is headers else _printed(published.get(row[0])))
    return replace(ours, headers=headers, rows=rows)


def status(summary: Summary, game: str) -> Table:
    """One game of the paper's Table 2."""
    rows = []
    for method in plan.IMAGINING_METHODS:
        ours, row = _run(summary, game, method)["imagined_status"], [method]
        for value, printed in zip(ours, TABLE_2[game].get(method, [None] * 2), strict=True):
            row += [figure(value, 2), _printed(printed)]
        rows.append(row)
    title = f"Table 2, the status in the empathetic state in {game}"
    return Table(["Method", "0 becomes", "paper", "1 becomes", "paper"], rows, 1, title)


def rewards(summary: Summary, game: str) -> Table:
    """The main numbers behind one panel of the paper's Figure 4."""
    inferred = inferred_by_method(summary, game)
    seen = [table for method, table in inferred.items() if method != "oracle"]
    events = [event for event in EVENTS if any(event in table for table in seen)]
    columns = [column([table.get(event) for table in inferred.values()]) for event in events]
    rows, title = (
        list(zip(inferred, *columns, strict=True)),
        f"Figure 4, inferred rewards in {game}",
    )
    return Table(["Method", *events], rows, 1, title, event_note(events))


def departures(summary: Summary, game: str) -> Table:
    runs = {name: _run(summary, game, plan.ABLATED_METHOD, name) for name in ("", *plan.VARIANTS)}
    events = [event for event in EVENTS[:2] if any(event in _inferred(r) for r in runs.values())]
    figures = {
        name.replace("_", " ") or "all repairs": run["metrics"] | _inferred(run)
        for name, run in runs.items()
    }
    names, title = [*TABLE_1[game], *RETURNS, *events], f"Departures from equation 2, {game}"
    return results_table(figures, names, plan.ABLATED_METHOD, title)


def memory(summary: Summary, game: str) -> Table:
    rows = []
    for method in plan.METHODS_WITHOUT_MEMORY:
        run = _run(summary, game, method)
        for rate in TABLE_1[game]:
            kept, lost = run["metrics"][rate], run["metrics_without_memory"][rate]
            ours, theirs = (Sample(rate, v["per_seed"], summary["episodes"]) for v in (lost, kept))
            change = figure(difference(ours, theirs, paired=True), 3, "+")
            rows.append([method, rate, figure(kept, 3), figure(lost, 3), change])
    headers = ["Method", "Rate", "with memory", "without", "change"]
    return Table(headers, rows, 2, f"The memory of visits, {game}")


def every_table(summary: Summary) -> Iterator[Table]:
    kinds: list[Any] = [(performance, plan.GAMES), (status, TABLE_2), (rewards, plan.GAMES)]
    if summary["ablations"]:
        kinds += [(departures, plan.ABLATED_GAMES), (memory, plan.GAMES)]
    return (make(summary, game) for make, games in kinds for game in games)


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
