"""The inference study's results as a page, a figure, a CSV file and terminal tables."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure as Chart

from sonder.experiments.inference_study.field import EVENTS
from sonder.experiments.inference_study.plan import MAIN_DECISIONS, WORLDS
from sonder.experiments.inference_study.scores import METHODS, SIZEABLE, cosine
from sonder.reports.charts import GRID, drawing, inline_image, pdf_bytes
from sonder.reports.exports import save
from sonder.reports.html import render_page
from sonder.reports.tables import Table
from sonder.runs.folder import CSV, REPORT
from sonder.terminal import say

COSINES = "Cosine with the true rewards: median, mean"
HONESTY = "The measurement's 95% intervals"


def write_study_files(folder: Path, summary: dict[str, Any], paths: Mapping[str, Path]) -> None:
    chart = _chart(summary)
    page = render_page(
        "inference_study.html",
        summary=summary,
        main=summary["scores"][str(MAIN_DECISIONS)]["all"],
        decisions=f"{MAIN_DECISIONS:,}",
        cosines=_cosines(summary),
        honesty=_honesty(summary),
        chart=inline_image(chart),
        sizeable=SIZEABLE,
    )
    files: dict[str, bytes | str] = {
        REPORT: page,
        "cosines.pdf": pdf_bytes(chart),
        CSV: _agents(summary).csv(),
    }
    save({folder / name: content for name, content in files.items()})


def show_study(folder: Path, summary: dict[str, Any]) -> None:
    _cosines(summary).show(COSINES)
    _honesty(summary).show(HONESTY)
    say(f"Report: {folder / REPORT}")


def _groups(summary: dict[str, Any]) -> list[tuple[str, str, dict[str, Any]]]:
    scores = summary["scores"].items()
    return [(f"{int(n):,}", name, each) for n, groups in scores for name, each in groups.items()]


def _cosines(summary: dict[str, Any]) -> Table:
    rows = [
        [count, name, *("{median:.2f}, {mean:.2f}".format(**each["cosine"][m]) for m in METHODS)]
        for count, name, each in _groups(summary)
    ]
    return Table(["Decisions", "Agents", *map(str.capitalize, METHODS)], rows, 2)


def _honesty(summary: dict[str, Any]) -> Table:
    cells = ("{covered:.0%}", "{signed:.0%}", "{wrong_signs} of {signs}")
    rows = [[n, name, *(c.format(**each) for c in cells)] for n, name, each in _groups(summary)]
    return Table(["Decisions", "Agents", "Cover", "Sizeable, signed", "Wrong signs"], rows, 2)


def _chart(summary: dict[str, Any]) -> Chart:
    """The share of agents whose cosine is at least so high: one panel for each world."""
    with drawing(8, 2.8) as figure:
        panels = figure.subplots(1, len(WORLDS), sharey=True, squeeze=False)[0]
        for axes, world in zip(panels, WORLDS, strict=True):
            agents = [each for each in summary["judged"] if each["world"] == world]
            for method in METHODS:
                found = [
                    cosine(a["answers"][str(MAIN_DECISIONS)][method], a["taste"]) for a in agents
                ]
                axes.ecdf(np.array(found), complementary=True, label=method)
            axes.set(xlim=(0, 1), title=world)
            axes.grid(color=GRID)
        panels[0].set_ylabel("share of agents above")
        panels[0].legend(loc="lower left")
        figure.supxlabel("cosine with the true rewards", fontsize=9)
    return figure


def _agents(summary: dict[str, Any]) -> Table:
    columns = ("measured", "low", "high", *METHODS[1:])
    rows = [
        [number, agent["world"], agent["make"], count, event, agent["taste"][index]]
        + [answers[column][index] for column in columns]
        for number, agent in enumerate(summary["judged"], 1)
        for count, answers in agent["answers"].items()
        for index, event in enumerate(EVENTS)
    ]
    return Table(["agent", "world", "make", "decisions", "event", "truth", *columns], rows)
