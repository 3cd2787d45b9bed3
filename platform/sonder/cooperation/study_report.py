"""The study's results as a page, a figure, a CSV file and terminal tables."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from sonder.cooperation.catalogue import SCENARIOS, rules
from sonder.cooperation.claims import Case
from sonder.cooperation.judging import FAILED, HELD, MARGIN, format_ratio
from sonder.cooperation.running import REPORT
from sonder.pages.html import render_page
from sonder.pages.plots import COLOURS, drawing, inline_image, label_log_axis, pdf_bytes
from sonder.reporting.saving import save
from sonder.runs.figures import format_figure
from sonder.terminal import say, show_table

METRICS = ("test_steps", "excess_steps", "optimal_steps", "finished")
# A logarithmic axis has no zero, and a few seeds can do better than the optimum by luck.
LEAST_EXCESS_DRAWN = 0.1


def write_study_files(folder: Path, summary: dict[str, Any]) -> None:
    ratios = summary["excess_ratios"]
    page = render_page(
        "sonder.cooperation",
        "study.html",
        summary=summary,
        scenarios=SCENARIOS,
        steps=_step_rows(summary, SCENARIOS),
        pictures={name: inline_image(excess_figure(summary, [name])) for name in SCENARIOS},
        ratio_headers=["Scenario", *ratios[SCENARIOS[0]]],
        ratios=[[name, *map(format_ratio, row.values())] for name, row in ratios.items()],
        format_ratio=format_ratio,
        classes={HELD: "good", FAILED: "bad"},
        margin=MARGIN,
    )
    pdf = pdf_bytes(excess_figure(summary, list(SCENARIOS)))
    save({folder / REPORT: page, folder / "excess.pdf": pdf, folder / "results.csv": _csv(summary)})


def show_study(summary: dict[str, Any]) -> None:
    # Seven columns are too wide for a terminal.
    say(f"Test steps, over {summary['seeds']} seeds")
    for names in (SCENARIOS[:3], SCENARIOS[3:5], SCENARIOS[5:]):
        show_table(["Rule", *names], _step_rows(summary, names))
    show_table(["Claim", "Verdict"], [(c["claim"], c["verdict"]) for c in summary["claims"]])


def excess_figure(summary: dict[str, Any], scenarios: list[str]) -> Figure:
    """Each rule's steps over the optimum, with its interval: one panel for each scenario."""
    names = list(rules())
    with drawing(2.2 + 1.5 * len(scenarios), 2.6) as figure:
        panels = figure.subplots(1, len(scenarios), sharey=True, squeeze=False)[0]
        for axes, scenario in zip(panels, scenarios, strict=True):
            for row, rule in enumerate(names):
                excess = summary["cases"][Case(scenario, rule).name]["excess_steps"]
                low, mean, high = (
                    max(excess["mean"] if excess[key] is None else excess[key], LEAST_EXCESS_DRAWN)
                    for key in ("low", "mean", "high")
                )
                colour = "grey" if rule in ("none", "replan") else COLOURS[0]
                axes.plot([low, high], [row, row], color=colour)
                axes.plot(mean, row, "o", color=colour, ms=4)
            axes.set(xscale="log", xlim=(0.07, 1000), title=scenario)
            label_log_axis(axes.xaxis)
            axes.set_xticks([0.1, 1, 10, 100])
            axes.grid(color="#e6e9ee")
        panels[0].set_yticks(range(len(names)), names)
        panels[0].invert_yaxis()
        figure.supxlabel("test steps over the optimum", fontsize=9)
    return figure


def _step_rows(summary: dict[str, Any], scenarios: Sequence[str]) -> list[list[str]]:
    def row(label: str, rule: str, metric: str) -> list[str]:
        cases = [summary["cases"][Case(scenario, rule).name] for scenario in scenarios]
        return [label, *(format_figure(case[metric], 1) for case in cases)]

    return [*(row(r, r, "test_steps") for r in rules()), row("optimum", "none", "optimal_steps")]


def _csv(summary: dict[str, Any]) -> str:
    bounds = ("mean", "low", "high")
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow([*Case._fields, *(f"{name}_{bound}" for name in METRICS for bound in bounds)])
    for name, case in summary["cases"].items():
        figures = [case[metric][bound] for metric in METRICS for bound in bounds]
        writer.writerow([*Case(*name.split(", ")), *figures])
    return text.getvalue()
