"""The section that opens a run's page: what each other agent values, and how sure that is."""

from collections.abc import Sequence
from typing import Any

from sonder.reports.charts import Picture
from sonder.reports.training import charts, tables
from sonder.reports.training.groups import GameRuns, RunGroup, stated_by_label
from sonder.reports.values import how_sure, in_plain_words
from sonder_policies.settings import DEFAULT_METHOD


def about_others(game: GameRuns, groups: Sequence[RunGroup]) -> list[dict[str, Any]]:
    task, sections = game.problem.task, []
    for seat in judged_seats(game, groups):
        agent = task.agents[seat]
        judging = [group for group in groups if group.inferred_rewards.get(agent)]
        judging.sort(key=lambda group: (not group.sentences(agent), group.method != DEFAULT_METHOD))
        sections.append(
            {
                "agent": agent,
                "answers": [_answer(game, group, agent) for group in judging],
                "picture": rewards_picture(game, groups, agent),
                "table": tables.rewards(game, groups, seat),
            }
        )
    return sections


def judged_seats(game: GameRuns, groups: Sequence[RunGroup]) -> list[int]:
    agents = enumerate(game.problem.task.agents)
    return [seat for seat, name in agents if any(g.inferred_rewards.get(name) for g in groups)]


def rewards_picture(game: GameRuns, groups: Sequence[RunGroup], agent: str) -> Picture:
    title = f"{game.name}: rewards of {agent}"
    chart = charts.reward_bars(groups, stated_by_label(groups, agent), agent, title)
    description = f"The rewards inferred for {agent}, beside the learner's own"
    return Picture(f"{game.name}-rewards-{agent}", chart, description)


def _answer(game: GameRuns, group: RunGroup, agent: str) -> dict[str, Any]:
    said = group.sentences(agent)
    if game.problem.can_draw:
        said = in_plain_words(said, [*game.problem.task.events, *group.stated(agent)])
    sure = how_sure(group.stated(agent), group.runs[0].summary["cross_entropy"].get(agent, {}))
    if group.settings["inference"] == "true-rewards":
        sure = "This method is told the true rewards, and infers nothing."
    return {"label": group.label, "sentences": said, "sure": sure}
