"""The tables of a report."""

from collections.abc import Sequence
from typing import NamedTuple

from markupsafe import Markup

from sonder.emote.own_rewards import own_rewards
from sonder.reporting.arms import Arm, Group, format_setting, paid_for, seen_events
from sonder.reporting.comparing import RATES, Comparison, verdict
from sonder.runs.figures import Figure, format_figure


class Table(NamedTuple):
    headers: list[str]
    rows: list[list[str]]
    text_columns: int = 1


def digits(metric: str) -> int:
    return 3 if metric in RATES else 1


def results(arms: Sequence[Arm], metrics: Sequence[str]) -> Table:
    rows = [
        [
            arm.label,
            *(_cell(arm.metrics.get(name), digits(name)) for name in metrics),
            str(len(arm.seeds)),
        ]
        for arm in arms
    ]
    return Table(["Run", *metrics, "seeds"], rows)


def differences(compared: Sequence[Comparison], metrics: Sequence[str]) -> Table:
    """It names each row's baseline where they are not all the same."""

    def cell(name: str, change: Figure | None) -> str:
        if change is None:
            return ""
        text = format_figure(change, digits(name), "+")
        return Markup('<span class="{}">{}</span>').format(verdict(name, change), text)

    texts = 1 + (len({each.baseline for each in compared}) > 1)
    rows = [
        [
            *[each.arm.label, each.baseline.label][:texts],
            *(cell(name, each.differences.get(name)) for name in metrics),
        ]
        for each in compared
    ]
    return Table([*["Run", "Baseline"][:texts], *metrics], rows, texts)


def rewards(group: Group, arms: Sequence[Arm], seat: int, true: dict[str, float] | None) -> Table:
    """An event a row. `true` is what the game pays that agent, if it says."""
    task = group.problem.task
    inferred = {arm.label: arm.inferred_rewards.get(task.agents[seat]) for arm in arms}
    tables = {label: table for label, table in inferred.items() if table}
    own = own_rewards(task, *(arm.metrics for arm in arms if arm.label in tables))
    known = {"learner's own": own} | ({"true": true} if true else {})
    rows = [
        [
            event,
            *(_cell(table.get(event), 1) for table in tables.values()),
            *(f"{paid_for(event, paid):g}" for paid in known.values()),
        ]
        for event in seen_events(arms, task.agents[seat])
    ]
    return Table(["Event", *tables, *known], rows)


def sources(arms: Sequence[Arm]) -> Table:
    """Where each row comes from."""
    rows = [
        [
            arm.label,
            ", ".join(run.path.resolve().name for run in arm.runs),
            ", ".join(f"{key}={format_setting(value)}" for key, value in arm.changes.items()),
            ", ".join(_span(run.settings.seed_list) for run in arm.runs),
        ]
        for arm in arms
    ]
    return Table(["Run", "Folder", "Other than the defaults", "Seeds"], rows, 4)


def _span(seeds: Sequence[int]) -> str:
    return f"{seeds[0]} to {seeds[-1]}" if len(seeds) > 1 else str(seeds[0])


def _cell(value: Figure | None, places: int) -> str:
    return "" if value is None else format_figure(value, places)
