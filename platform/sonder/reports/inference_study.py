"""The inference study's results as a page, a figure, a CSV file and terminal tables."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure as Chart

from sonder.experiments.inference_study.field import EVENTS
from sonder.experiments.inference_study.plan import MAIN_DECISIONS, WORLDS
from sonder.experiments.inference_study.scores import METHODS, SIZEABLE, cosine
from sonder.reports.charts import WIDTH, Picture, drawing, pdf_bytes
from sonder.reports.colours import GREY, colour_of
from sonder.reports.exports import save
from sonder.reports.html import render_page
from sonder.reports.studies import save_study
from sonder.tables import Table

COSINES = "Cosine with the true rewards: median, mean"
HONESTY = "The measurement's 95% intervals"
# Each has the colour of the training method that infers in that way.
COLOURS = {"measured": colour_of("perspective"), "analogy": colour_of("analogy")}


def write_study_files(folder: Path, summary: dict[str, Any], paths: Mapping[str, Path]) -> None:
    description = "For each method, the share of agents above each cosine"
    page = render_page(
        "inference_study.html",
        summary=summary,
        main=summary["scores"][str(MAIN_DECISIONS)]["all"],
        decisions=f"{MAIN_DECISIONS:,}",
        cosines=_cosines(summary),
        honesty=_honesty(summary),
        pictures=[Picture(f"cosines-{w}", _chart(summary, [w]), description) for w in WORLDS],
        sizeable=SIZEABLE,
    )
    save_study(folder, page, every_figure(summary))
    save({folder / "cosines.pdf": pdf_bytes(_chart(summary, list(WORLDS)))})


def study_parts(summary: dict[str, Any]) -> list[Table]:
    return [_cosines(summary), _honesty(summary)]


def _groups(summary: dict[str, Any]) -> list[tuple[str, str, dict[str, Any]]]:
    scores = summary["scores"].items()
    return [(f"{int(n):,}", name, each) for n, groups in scores for name, each in groups.items()]


def _cosines(summary: dict[str, Any]) -> Table:
    rows = [
        [count, name, *("{median:.2f}, {mean:.2f}".format(**each["cosine"][m]) for m in METHODS)]
        for count, name, each in _groups(summary)
    ]
    return Table(["Decisions", "Agents", *map(str.capitalize, METHODS)], rows, 2, COSINES)


def _honesty(summary: dict[str, Any]) -> Table:
    cells = ("{covered:.0%}", "{signed:.0%}", "{wrong_signs} of {signs}")
    rows = [[n, name, *(c.format(**each) for c in cells)] for n, name, each in _groups(summary)]
    headers = ["Decisions", "Agents", "Cover", "Sizeable, signed", "Wrong signs"]
    return Table(headers, rows, 2, HONESTY)


def _chart(summary: dict[str, Any], worlds: Sequence[str]) -> Chart:
    """The share of agents whose cosine is at least so high: one panel for each world."""
    with drawing(max(0.8 * WIDTH, 2.7 * len(worlds)), 2.8) as figure:
        panels = figure.subplots(1, len(worlds), sharey=True, squeeze=False)[0]
        for axes, world in zip(panels, worlds, strict=True):
            agents = [each for each in summary["judged"] if each["world"] == world]
            for method in METHODS:
                found = [
                    cosine(a["answers"][str(MAIN_DECISIONS)][method], a["taste"]) for a in agents
                ]
                colour = COLOURS.get(method, GREY)
                axes.ecdf(np.array(found), complementary=True, label=method, color=colour)
            axes.set(xlim=(-1, 1), title=world)
            axes.grid()
        panels[0].set_ylabel("share of agents above")
        panels[0].legend(loc="lower left")
        figure.supxlabel("cosine with the true rewards", fontsize=9)
    return figure


def every_figure(summary: dict[str, Any]) -> Table:
    columns = ("measured", "low", "high", *METHODS[1:])
    rows = [
        [number, agent["world"], agent["make"], count, event, agent["taste"][index]]
        + [answers[column][index] for column in columns]
        for number, agent in enumerate(summary["judged"], 1)
        for count, answers in agent["answers"].items()
        for index, event in enumerate(EVENTS)
    ]
    return Table(["agent", "world", "make", "decisions", "event", "truth", *columns], rows)
