"""The study's results as a page, a figure, a CSV file and terminal tables."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure as Chart

from sonder.cooperation.catalogue import SCENARIOS
from sonder.experiments.cooperation_study.claims import RULES, Case
from sonder.experiments.cooperation_study.plan import METRICS
from sonder.experiments.cooperation_study.verdicts import FAILED, HELD, MARGIN
from sonder.reports.charts import Picture, draw_interval, drawing, label_log_axis, pdf_bytes
from sonder.reports.colours import colour_of
from sonder.reports.exports import save
from sonder.reports.html import render_page
from sonder.reports.studies import save_study
from sonder.runs.columns import column, figure, mark_best
from sonder.runs.estimates import Estimate
from sonder.tables import Cell, Table

# A logarithmic axis has no zero, and a few seeds can do better than the optimum by luck.
EXCESS_DRAWN = (0.1, 1000)


def write_study_files(folder: Path, summary: dict[str, Any], paths: Mapping[str, Path]) -> None:
    ratios = [[name, *map(_ratio, row.values())] for name, row in summary["excess_ratios"].items()]
    headers = ["Scenario", *summary["excess_ratios"][SCENARIOS[0]]]
    page = render_page(
        "cooperation_study.html",
        summary=summary,
        steps=_steps(summary),
        pictures=[
            Picture(f"excess-{name}", _excess_chart(summary, [name]), f"Excess steps in {name}")
            for name in SCENARIOS
        ],
        ratios=Table(headers, ratios, 1, "Ratios of excess steps"),
        format_ratio=_ratio,
        classes={HELD: "good", FAILED: "bad"},
        margin=MARGIN,
    )
    save_study(folder, page, every_figure(summary))
    save({folder / "excess.pdf": pdf_bytes(_excess_chart(summary, SCENARIOS))})


def study_parts(summary: dict[str, Any]) -> list[Table]:
    claims = [(claim["claim"], claim["verdict"]) for claim in summary["claims"]]
    return [_steps(summary), Table(["Claim", "Verdict"], claims, 2)]


def _excess_chart(summary: dict[str, Any], scenarios: Sequence[str]) -> Chart:
    """Each rule's steps over the optimum, with its interval: one panel for each scenario."""
    names = list(RULES)
    with drawing(2.2 + 1.5 * len(scenarios), 2.6) as chart:
        panels = chart.subplots(1, len(scenarios), sharey=True, squeeze=False)[0]
        for axes, scenario in zip(panels, scenarios, strict=True):
            for row, rule in enumerate(names):
                excess = summary["cases"][Case(scenario, rule).name]["excess_steps"]
                draw_interval(axes, row, excess, colour_of(rule), "o", EXCESS_DRAWN)
            axes.set(xscale="log", xlim=(0.07, 1000), title=scenario)
            label_log_axis(axes.xaxis)
            axes.set_xticks([0.1, 1, 10, 100])
            axes.grid()
        panels[0].set_yticks(range(len(names)), names)
        panels[0].invert_yaxis()
        chart.supxlabel("test steps over the optimum", fontsize=9)
    return chart


def _steps(summary: dict[str, Any]) -> Table:
    def steps_in(scenario: str) -> list[Cell]:
        cases = [summary["cases"][Case(scenario, rule).name] for rule in RULES]
        cells = column([*(case["test_steps"] for case in cases), cases[0]["optimal_steps"]])
        mark_best(cells[:-1], "test_steps")
        return cells

    rows = list(zip([*RULES, "optimum"], *map(steps_in, SCENARIOS), strict=True))
    return Table(["Rule", *SCENARIOS], rows, 1, f"Test steps, over {summary['seeds']} seeds")


def every_figure(summary: dict[str, Any]) -> Table:
    columns = [(metric, bound) for metric in METRICS for bound in ("mean", "low", "high")]
    rows = [
        [*Case(*name.split(", ")), *(case[metric][bound] for metric, bound in columns)]
        for name, case in summary["cases"].items()
    ]
    return Table([*Case._fields, *map("_".join, columns)], rows)


def _ratio(ratio: Estimate) -> Cell:
    return figure(ratio, 3 if abs(ratio["mean"]) < 0.1 else 2)
