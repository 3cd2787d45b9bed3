"""The charts of a training report: learning curves and inferred rewards."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure as Chart
from matplotlib.ticker import EngFormatter
from scipy.ndimage import uniform_filter1d

from sonder.reports.charts import COLOURS, GRID, draw_interval, drawing
from sonder.reports.training.comparisons import DEFAULT_BASELINE
from sonder.reports.training.groups import RunGroup, paid_for, seen_events
from sonder.runs.estimates import RATES, student, value_range
from sonder.training.summary import own_rewards
from sonder_envs.spec import EnvSpec
from sonder_policies.settings import METHODS

GREY = "#8a94a3"
# Yellow is too faint for a line on white.
PALETTE = [colour for colour in COLOURS if colour != "#f0e442"]
MOST_GROUPS = len(PALETTE) + 1
WIDTH = 4.2


def colours(groups: Sequence[RunGroup]) -> dict[str, str]:
    """By label. Where no method comes twice, each has the same colour in every report."""
    methods = [name for name in METHODS if name != DEFAULT_BASELINE]
    if len({group.method for group in groups}) < len(groups):
        return dict(zip((group.label for group in groups), [*PALETTE, GREY], strict=False))
    usual = dict(zip(methods, PALETTE, strict=False))
    return {group.label: usual.get(group.method, GREY) for group in groups}


def main_metrics(task: EnvSpec) -> list[str]:
    """The rates, and then the returns."""
    rates = [name for name in task.outcomes if name in RATES]
    returns = [name for name in task.outcomes if name.startswith("return")]
    return rates + returns or list(task.outcomes)


def learning_curves(groups: Sequence[RunGroup], metric: str, title: str) -> Chart:
    """Each group's mean over seeds in a band of its 95% interval, smoothed over 5% of the run."""
    labels, colour_of = [_short(group.label) for group in groups], colours(groups)
    columns, shade = _legend_columns(labels), min(0.15, 0.6 / len(groups))
    with drawing(WIDTH, 2.5 + 0.2 * -(-len(groups) // columns)) as chart:
        axes, lines, means = chart.subplots(), [], []
        for group in groups:
            rounds, values = group.curve(f"episodes/{metric}")
            colour = colour_of[group.label]
            values = uniform_filter1d(values, 1 + 2 * (len(rounds) // 40), axis=0, mode="nearest")
            mean = values.mean(1) if values.size else np.full(len(rounds), np.nan)
            lines += axes.plot(rounds, mean, color=colour, lw=1.3, marker="." * (len(rounds) == 1))
            if values.size and values.shape[1] > 1:
                band = np.clip(student(values), *value_range(metric))
                axes.fill_between(rounds, *band, color=colour, alpha=shade, lw=0)
            means.append(mean)
        # The interval of two or three seeds is wide enough to flatten the curves.
        drawn = np.concatenate(means)
        low, high = np.percentile(drawn[np.isfinite(drawn)].tolist() or [0], [0, 100])
        margin = 0.1 * (high - low) or 1
        axes.set_ylim((-0.02, 1.02) if metric in RATES else (low - margin, high + margin))
        axes.set(xlabel="rounds", title=_short(title), xlim=(0, None))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.grid(color=GRID)
        chart.legend(lines, labels, loc="outside lower center", ncols=columns, fontsize=8)
    return chart


def reward_bars(
    groups: Sequence[RunGroup], tables: Mapping[str, Mapping[str, Any]], agent: str, title: str
) -> Chart:
    """For each event, the learner's own reward, and then `agent`'s in each table, by its label."""
    task, events = groups[0].runs[0].problem.task, seen_events(groups, agent)
    labels, colour_of = ["learner's own", *map(_short, tables)], colours(groups)
    columns, thickness = _legend_columns(labels), 0.8 / len(labels)
    height = 0.8 + len(events) * (0.16 + 0.045 * len(labels)) + 0.2 * -(-len(labels) // columns)
    with drawing(WIDTH, height) as chart:
        axes, rows = chart.subplots(), np.arange(len(events)) - 0.4 + thickness / 2
        paid = own_rewards(task, *(group.metrics for group in groups if group.label in tables))
        own = [paid_for(event, paid) if event in task.events else np.nan for event in events]
        bars: list[Any] = [
            axes.barh(rows, own, thickness, color="#cfd5de", ec="#566173", lw=0.5, zorder=2)
        ]
        for place, (label, table) in enumerate(tables.items(), 1):
            means = [table[event]["mean"] if event in table else np.nan for event in events]
            at = rows + place * thickness
            bars.append(axes.barh(at, means, thickness, color=colour_of[label], zorder=2))
            for bar, event in zip(bars[-1], events, strict=True):
                if event in table and table[event].get("basis") == "assumed":
                    bar.set(hatch="////", edgecolor="white", linewidth=0)
        axes.use_sticky_edges = False
        # Intervals over a few seeds can dwarf the bars. Those with a basis are the answer itself.
        if not all("basis" in each for table in tables.values() for each in table.values()):
            axes.set_xlim(axes.get_xlim())
        for place, table in enumerate(tables.values(), 1):
            for event, row in zip(events, rows + place * thickness, strict=True):
                if event in table:
                    draw_interval(axes, row, table[event], "#1c2430")
        for row in range(0, len(events), 2):
            axes.axhspan(row - 0.5, row + 0.5, color="#f3f5f8", lw=0, zorder=0)
        axes.axvline(0, color="#566173", lw=0.6, zorder=3)
        axes.set_yticks(range(len(events)), events)
        axes.set(xlabel="reward", title=_short(title), ylim=(max(len(events), 1) - 0.5, -0.5))
        axes.tick_params(axis="y", length=0)
        axes.grid(axis="x", color=GRID)
        chart.legend(bars, labels, loc="outside lower center", ncols=columns, fontsize=8)
    return chart


def _legend_columns(labels: Sequence[str]) -> int:
    return max(1, min(4, 64 // (6 + max(map(len, labels)))))


def _short(text: str) -> str:
    return textwrap.fill(text, 52, max_lines=2, placeholder="…")
