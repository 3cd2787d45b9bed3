"""The charts of a training report: learning curves and inferred rewards."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure as Chart
from matplotlib.ticker import EngFormatter
from scipy.ndimage import uniform_filter1d

from sonder.reports.charts import RATE_AXIS, WIDTH, draw_interval, drawing
from sonder.reports.colours import FAINT, GRID, INK, PAPER, WASH, styles_of
from sonder.reports.training.groups import RunGroup, paid_for, seen_events
from sonder.runs.estimates import RATES, student, value_range
from sonder.runs.metrics import better
from sonder.training.summary import judges_rewards
from sonder_envs.arrays import Array
from sonder_envs.spec import EnvSpec

MOST_GROUPS = 9
TEAM_METRICS = ("team_return", "equality", "own_share", "cleaned")
# The interval of two or three seeds is wide enough to flatten the curves, so an axis goes only
# this share of their range beyond them.
ROOM_FOR_BANDS = 0.5


def main_metrics(task: EnvSpec) -> list[str]:
    """The rates, and then the others in which more or less is better. A team's come first, and
    stand for the returns of more than two."""
    rates = [name for name in task.outcomes if name in RATES]
    if task.teammates:
        rates += [name for name in TEAM_METRICS if name in task.outcomes]
        if len(task.agents) > 2 and "team_return" in rates:
            return rates
    others = [name for name in task.outcomes if better(name) and name not in rates]
    return rates + others or list(task.outcomes)


def learning_curves(groups: Sequence[RunGroup], metric: str, title: str) -> Chart:
    """Each group's mean over seeds in a band of its 95% interval, smoothed over 5% of the run."""
    labels = [_short(group.label) for group in groups]
    columns, shade = _legend_columns(labels), min(0.15, 0.6 / len(groups))
    with drawing(WIDTH, 2.5 + 0.2 * -(-len(groups) // columns)) as chart:
        axes, lines, means, bands = chart.subplots(), [], [], []
        for group, (colour, dashes) in zip(
            groups, styles_of([g.method for g in groups]), strict=True
        ):
            rounds, values = group.curve(f"episodes/{metric}")
            values = uniform_filter1d(values, 1 + 2 * (len(rounds) // 40), axis=0, mode="nearest")
            mean = values.mean(1) if values.size else np.full(len(rounds), np.nan)
            marker = "." * (len(rounds) == 1)
            lines += axes.plot(rounds, mean, color=colour, ls=dashes, lw=1.3, marker=marker)
            if values.size and values.shape[1] > 1:
                band = np.clip(student(values), *value_range(metric))
                axes.fill_between(rounds, *band, color=colour, alpha=shade, lw=0)
                bands.append(band.ravel())
            means.append(mean)
        (low, high), (least, most) = _extent(means), _extent(means + bands)
        room = ROOM_FOR_BANDS * (high - low)
        if metric in RATES:
            axes.set_ylim(RATE_AXIS)
        elif room and (least < low - room or most > high + room):
            axes.set_ylim(max(least, low - room), min(most, high + room))
            axes.set_title("bands run past the axis", loc="right", fontsize=7, color=FAINT)
        axes.set(xlabel="rounds", ylabel=metric, xlim=(0, None))
        axes.set_title(_short(title), loc="left")
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.grid()
        chart.legend(lines, labels, loc="outside lower center", ncols=columns, fontsize=8)
    return chart


def reward_bars(
    groups: Sequence[RunGroup], tables: Mapping[str, Mapping[str, Any]], agent: str, title: str
) -> Chart:
    """For each event, the learner's own reward, and then `agent`'s in each table, by its label."""
    problem, events = groups[0].runs[0].problem, seen_events(groups, agent)
    task = problem.task
    labels = ["learner's own", *map(_short, tables)]
    styles = styles_of([group.method for group in groups])
    colour_of = {group.label: style.colour for group, style in zip(groups, styles, strict=True)}
    columns, thickness = _legend_columns(labels), 0.8 / len(labels)
    height = 0.8 + len(events) * (0.16 + 0.045 * len(labels)) + 0.2 * -(-len(labels) // columns)
    with drawing(WIDTH, height) as chart:
        axes, rows = chart.subplots(), np.arange(len(events)) - 0.4 + thickness / 2
        paid = judges_rewards(problem, agent, *(g.metrics for g in groups if g.label in tables))
        own = [paid_for(event, paid) if event in task.events else np.nan for event in events]
        bars: list[Any] = [axes.barh(rows, own, thickness, color=GRID, ec=FAINT, lw=0.5, zorder=2)]
        for place, (label, table) in enumerate(tables.items(), 1):
            means = [table[event]["mean"] if event in table else np.nan for event in events]
            at = rows + place * thickness
            bars.append(axes.barh(at, means, thickness, color=colour_of[label], zorder=2))
            for bar, event in zip(bars[-1], events, strict=True):
                if event in table and table[event].get("basis") == "assumed":
                    bar.set(hatch="////", edgecolor=PAPER, linewidth=0)
        axes.use_sticky_edges = False
        limits = -np.inf, np.inf
        # Intervals over a few seeds can dwarf the bars. Those with a basis are the answer itself.
        if not all("basis" in each for table in tables.values() for each in table.values()):
            limits = axes.set_xlim(axes.get_xlim())
        for place, table in enumerate(tables.values(), 1):
            for event, row in zip(events, rows + place * thickness, strict=True):
                if event in table:
                    draw_interval(axes, row, table[event], INK, limits=limits)
        for row in range(0, len(events), 2):
            axes.axhspan(row - 0.5, row + 0.5, color=WASH, lw=0, zorder=0)
        axes.axvline(0, color=FAINT, lw=0.6, zorder=3)
        axes.set_yticks(range(len(events)), events)
        axes.set(xlabel="reward", title=_short(title), ylim=(max(len(events), 1) - 0.5, -0.5))
        axes.tick_params(axis="y", length=0)
        axes.grid(axis="x")
        chart.legend(bars, labels, loc="outside lower center", ncols=columns, fontsize=8)
    return chart


def _extent(curves: Sequence[Array]) -> tuple[float, float]:
    values = np.concatenate(curves)
    known = values[np.isfinite(values)].tolist() or [0]
    return min(known), max(known)


def _legend_columns(labels: Sequence[str]) -> int:
    return max(1, min(4, 64 // (6 + max(map(len, labels)))))


def _short(text: str) -> str:
    return textwrap.fill(text, 52, max_lines=2, placeholder="…")
