"""The tables of a training report."""

from collections.abc import Sequence

from markupsafe import Markup

from sonder.reports.tables import Table
from sonder.reports.training.comparisons import Comparison, verdict
from sonder.reports.training.groups import (
    GameRuns,
    RunGroup,
    inferred_by_label,
    paid_for,
    seen_events,
)
from sonder.runs.estimates import RATES, Estimate, digits_for, format_estimate
from sonder.runs.rewards import format_reward
from sonder.text import as_text
from sonder.training.summary import own_rewards


def digits(metric: str) -> int:
    return 3 if metric in RATES else 1


def results(groups: Sequence[RunGroup], metrics: Sequence[str]) -> Table:
    rows = [
        [
            group.label,
            *(format_estimate(group.metrics.get(name), digits(name)) for name in metrics),
            str(len(group.seeds)),
        ]
        for group in groups
    ]
    return Table(["Run", *metrics, "seeds"], rows)


def differences(compared: Sequence[Comparison], metrics: Sequence[str]) -> Table:
    """It names each row's baseline where they are not all the same."""

    def cell(name: str, change: Estimate | None) -> str:
        span = Markup('<span class="{}">{}</span>')
        text = format_estimate(change, digits(name), "+")
        return span.format(verdict(name, change), text) if change else ""

    texts = 1 + (len({each.baseline for each in compared}) > 1)
    rows = [
        [
            *[each.group.label, each.baseline.label][:texts],
            *(cell(name, each.differences.get(name)) for name in metrics),
        ]
        for each in compared
    ]
    return Table([*["Run", "Baseline"][:texts], *metrics], rows, texts)


def rewards(
    game: GameRuns, groups: Sequence[RunGroup], seat: int, true: dict[str, float] | None
) -> Table:
    """An event a row. `true` is what the game pays that agent, if it says."""
    task = game.problem.task
    tables = inferred_by_label(groups, task.agents[seat])
    own = own_rewards(task, *(group.metrics for group in groups if group.label in tables))
    known = {"learner's own": own} | ({"true": true} if true else {})
    fits = {group.label: group.fits(task.agents[seat]) for group in groups}
    places = digits_for(each["mean"] for table in tables.values() for each in table.values())
    rows = [
        [
            event,
            *(format_reward(table.get(event), places, fits[by]) for by, table in tables.items()),
            *(
                f"{paid_for(event, paid):g}" if event in task.events else ""
                for paid in known.values()
            ),
        ]
        for event in seen_events(groups, task.agents[seat])
    ]
    return Table(["Event", *tables, *known], rows)


def sources(groups: Sequence[RunGroup]) -> Table:
    """Where each row comes from."""
    rows = [
        [
            group.label,
            ", ".join(run.path.resolve().name for run in group.runs),
            ", ".join(f"{key}={as_text(value)}" for key, value in group.changes.items()),
            ", ".join(_span(run.settings.seed_list) for run in group.runs),
        ]
        for group in groups
    ]
    return Table(["Run", "Folder", "Other than the defaults", "Seeds"], rows, 4)


def _span(seeds: Sequence[int]) -> str:
    return f"{seeds[0]} to {seeds[-1]}" if len(seeds) > 1 else str(seeds[0])
