"""The study's results as a page, a figure, a CSV file and terminal tables."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure as Chart

from sonder.cooperation.catalogue import SCENARIOS
from sonder.experiments.cooperation_study.claims import RULES, Case
from sonder.experiments.cooperation_study.plan import METRICS
from sonder.experiments.cooperation_study.verdicts import FAILED, HELD, MARGIN
from sonder.reports.charts import (
    COLOURS,
    GRID,
    draw_interval,
    drawing,
    inline_image,
    label_log_axis,
    pdf_bytes,
)
from sonder.reports.exports import save
from sonder.reports.html import render_page
from sonder.reports.tables import Table
from sonder.runs.estimates import Estimate, format_estimate
from sonder.runs.folder import CSV, REPORT
from sonder.terminal import say

# A logarithmic axis has no zero, and a few seeds can do better than the optimum by luck.
LEAST_EXCESS_DRAWN = 0.1


def write_study_files(folder: Path, summary: dict[str, Any], paths: Mapping[str, Path]) -> None:
    ratios = [[name, *map(_ratio, row.values())] for name, row in summary["excess_ratios"].items()]
    page = render_page(
        "cooperation_study.html",
        summary=summary,
        steps=_steps(summary, SCENARIOS),
        pictures={name: inline_image(_excess_chart(summary, [name])) for name in SCENARIOS},
        ratios=Table(["Scenario", *summary["excess_ratios"][SCENARIOS[0]]], ratios),
        format_ratio=_ratio,
        classes={HELD: "good", FAILED: "bad"},
        margin=MARGIN,
    )
    pdf = pdf_bytes(_excess_chart(summary, SCENARIOS))
    save({folder / REPORT: page, folder / "excess.pdf": pdf, folder / CSV: _cases(summary).csv()})


def show_study(folder: Path, summary: dict[str, Any]) -> None:
    # Seven columns are too wide for a terminal.
    say(f"Test steps, over {summary['seeds']} seeds")
    for names in (SCENARIOS[:3], SCENARIOS[3:5], SCENARIOS[5:]):
        _steps(summary, names).show()
    Table(["Claim", "Verdict"], [(c["claim"], c["verdict"]) for c in summary["claims"]]).show()
    say(f"Report: {folder / REPORT}")


def _excess_chart(summary: dict[str, Any], scenarios: Sequence[str]) -> Chart:
    """Each rule's steps over the optimum, with its interval: one panel for each scenario."""
    names = list(RULES)
    with drawing(2.2 + 1.5 * len(scenarios), 2.6) as figure:
        panels = figure.subplots(1, len(scenarios), sharey=True, squeeze=False)[0]
        for axes, scenario in zip(panels, scenarios, strict=True):
            for row, rule in enumerate(names):
                excess = summary["cases"][Case(scenario, rule).name]["excess_steps"]
                colour = "grey" if rule in ("none", "replan") else COLOURS[0]
                draw_interval(axes, row, excess, colour, "o", LEAST_EXCESS_DRAWN)
            axes.set(xscale="log", xlim=(0.07, 1000), title=scenario)
            label_log_axis(axes.xaxis)
            axes.set_xticks([0.1, 1, 10, 100])
            axes.grid(color=GRID)
        panels[0].set_yticks(range(len(names)), names)
        panels[0].invert_yaxis()
        figure.supxlabel("test steps over the optimum", fontsize=9)
    return figure


def _steps(summary: dict[str, Any], scenarios: Sequence[str]) -> Table:
    def row(label: str, rule: str, metric: str) -> list[str]:
        cases = [summary["cases"][Case(scenario, rule).name] for scenario in scenarios]
        return [label, *(format_estimate(case[metric], 1) for case in cases)]

    rows = [*(row(r, r, "test_steps") for r in RULES), row("optimum", "none", "optimal_steps")]
    return Table(["Rule", *scenarios], rows)


def _cases(summary: dict[str, Any]) -> Table:
    columns = [(metric, bound) for metric in METRICS for bound in ("mean", "low", "high")]
    rows = [
        [*Case(*name.split(", ")), *(case[metric][bound] for metric, bound in columns)]
        for name, case in summary["cases"].items()
    ]
    return Table([*Case._fields, *map("_".join, columns)], rows)


def _ratio(ratio: Estimate) -> str:
    return format_estimate(ratio, 3 if abs(ratio["mean"]) < 0.1 else 2)
