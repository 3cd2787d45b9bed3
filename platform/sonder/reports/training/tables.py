"""The tables of a training report."""

from collections.abc import Sequence
from dataclasses import replace

from sonder.reports.training.comparisons import Comparison, verdict
from sonder.reports.training.groups import (
    GameRuns,
    RunGroup,
    inferred_by_label,
    paid_for,
    seen_events,
)
from sonder.runs.columns import column, results_table, rewards_table
from sonder.tables import Cell, Table
from sonder.text import as_text
from sonder.training.summary import judges_rewards


def results(groups: Sequence[RunGroup], metrics: Sequence[str], title: str) -> Table:
    table = results_table({group.label: group.metrics for group in groups}, metrics, title=title)
    rows = [[g.label, len(g.seeds), *row[1:]] for row, g in zip(table.rows, groups, strict=True)]
    return replace(table, headers=["Run", "seeds", *metrics], rows=rows)


def differences(compared: Sequence[Comparison], metrics: Sequence[str], title: str) -> Table:
    """It names each row's baseline where they are not all the same."""

    def judged(name: str) -> list[Cell]:
        cells = column([each.differences.get(name) for each in compared], name, "+")
        return [Cell(c, c.value, verdict(name, c.value)) if c.value else c for c in cells]

    texts = 1 + (len({each.baseline for each in compared}) > 1)
    rows = [
        [*[each.group.label, each.baseline.label][:texts], *figures]
        for each, *figures in zip(compared, *map(judged, metrics), strict=True)
    ]
    return Table([*["Run", "Baseline"][:texts], *metrics], rows, texts, title)


def rewards(game: GameRuns, groups: Sequence[RunGroup], seat: int) -> Table:
    """Beside the learner's own, and what the game pays that agent if it says."""
    task, true = game.problem.task, game.problem.true_rewards(seat)
    agent = task.agents[seat]
    tables, events = inferred_by_label(groups, agent), seen_events(groups, agent)
    own = judges_rewards(game.problem, agent, *(g.metrics for g in groups if g.label in tables))
    known = {
        name: {event: paid_for(event, paid) for event in events if event in task.events}
        for name, paid in ({"learner's own": own} | ({"true": true} if true else {})).items()
    }
    return rewards_table(tables, known, events, f"{game.name}: rewards of {agent}")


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
