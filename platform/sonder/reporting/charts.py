"""The figures of a report: learning curves and inferred rewards."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Chart
from matplotlib.ticker import EngFormatter
from scipy.ndimage import uniform_filter1d

from sonder.emote.own_rewards import own_rewards
from sonder.pages.plots import COLOURS, drawing
from sonder.reporting.arms import Arm, paid_for, seen_events
from sonder.reporting.comparing import DEFAULT_BASELINE, RATES
from sonder.runs.figures import Figure, student, value_range
from sonder_envs.task import Task
from sonder_policies.settings import METHODS

GREY, GRID = "#8a94a3", "#e6e9ee"
# Yellow is too faint for a line on white.
PALETTE = [colour for colour in COLOURS if colour != "#f0e442"]
MOST_ARMS = len(PALETTE) + 1
WIDTH = 4.2


def colours(arms: Sequence[Arm]) -> dict[str, str]:
    """By label. Where no method comes twice, each has the same colour in every report."""
    methods = [name for name in METHODS if name != DEFAULT_BASELINE]
    if len({arm.method for arm in arms}) < len(arms):
        return dict(zip((arm.label for arm in arms), [*PALETTE, GREY], strict=False))
    usual = dict(zip(methods, PALETTE, strict=False))
    return {arm.label: usual.get(arm.method, GREY) for arm in arms}


def main_metrics(task: Task) -> list[str]:
    """The rates, and then the returns."""
    rates = [name for name in task.outcomes if name in RATES]
    returns = [name for name in task.outcomes if name.startswith("return")]
    return rates + returns or list(task.outcomes)


def learning_curves(arms: Sequence[Arm], metric: str, title: str) -> Chart:
    """Each arm's mean over seeds in a band of its 95% interval, smoothed over 5% of the run."""
    labels, colour_of = [_short(arm.label) for arm in arms], colours(arms)
    columns, shade = _legend_columns(labels), min(0.15, 0.6 / len(arms))
    with drawing(WIDTH, 2.5 + 0.2 * -(-len(arms) // columns)) as chart:
        axes, lines, means = chart.subplots(), [], []
        for arm in arms:
            rounds, values = arm.curve(f"episodes/{metric}")
            colour = colour_of[arm.label]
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


def reward_bars(arms: Sequence[Arm], agent: str, task: Task, title: str) -> Chart:
    """For each event, the learner's own reward, and then what each arm inferred for `agent`."""
    inferred = {arm.label: arm.inferred_rewards.get(agent) for arm in arms}
    tables = {label: table for label, table in inferred.items() if table}
    events = seen_events(arms, agent)
    labels, colour_of = ["learner's own", *map(_short, tables)], colours(arms)
    columns, thickness = _legend_columns(labels), 0.8 / len(labels)
    height = 0.8 + len(events) * (0.16 + 0.045 * len(labels)) + 0.2 * -(-len(labels) // columns)
    with drawing(WIDTH, height) as chart:
        axes, rows = chart.subplots(), np.arange(len(events)) - 0.4 + thickness / 2
        paid = own_rewards(task, *(arm.metrics for arm in arms if arm.label in tables))
        own = [paid_for(event, paid) for event in events]
        bars: list[Any] = [
            axes.barh(rows, own, thickness, color="#cfd5de", ec="#566173", lw=0.5, zorder=2)
        ]
        for place, (label, table) in enumerate(tables.items(), 1):
            means = [table[event]["mean"] if event in table else np.nan for event in events]
            at = rows + place * thickness
            bars.append(axes.barh(at, means, thickness, color=colour_of[label], zorder=2))
        axes.use_sticky_edges = False
        axes.set_xlim(axes.get_xlim())
        for place, table in enumerate(tables.values(), 1):
            _whiskers(axes, dict(zip(events, rows + place * thickness, strict=True)), table)
        for row in range(0, len(events), 2):
            axes.axhspan(row - 0.5, row + 0.5, color="#f3f5f8", lw=0, zorder=0)
        axes.axvline(0, color="#566173", lw=0.6, zorder=3)
        axes.set_yticks(range(len(events)), events)
        axes.set(xlabel="reward", title=_short(title), ylim=(max(len(events), 1) - 0.5, -0.5))
        axes.tick_params(axis="y", length=0)
        axes.grid(axis="x", color=GRID)
        chart.legend(bars, labels, loc="outside lower center", ncols=columns, fontsize=8)
    return chart


def _whiskers(axes: Axes, rows: Mapping[str, float], table: Mapping[str, Figure]) -> None:
    spans = [
        (row, table[event]["low"], table[event]["high"])
        for event, row in rows.items()
        if event in table and table[event]["low"] is not None
    ]
    axes.hlines(*np.array(spans).reshape(-1, 3).T, color="#1c2430", lw=0.6, zorder=4)


def _legend_columns(labels: Sequence[str]) -> int:
    return max(1, min(4, 64 // (6 + max(map(len, labels)))))


def _short(text: str) -> str:
    return textwrap.fill(text, 52, max_lines=2, placeholder="…")
