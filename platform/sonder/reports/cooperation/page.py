"""report.html for one run of `cooperate`."""

import json
import textwrap
from dataclasses import replace
from typing import Any

from sonder.cooperation.config import CooperationConfig
from sonder.cooperation.results import Arrays, read_arrays
from sonder.reports.charts import inline_image
from sonder.reports.cooperation import charts
from sonder.reports.cooperation.tables import comparison, verdict, warning
from sonder.reports.cooperation.trust import trust_section
from sonder.reports.html import render_page
from sonder.reports.tables import Table
from sonder.runs.folder import RunFolder
from sonder.runs.samples import with_fresh_intervals
from sonder_cluster.tabular.scenario import Scenario, Trainee
from sonder_envs.mazes.maze import Maze

STARTS_SHOWN = 4
AGENTS_SHOWN = 3
TABLES = ("sharing", "learning", "trials", "maze", "environment")


def render_report(folder: RunFolder, summary: dict[str, Any]) -> str:
    config, arrays = CooperationConfig.read(folder), read_arrays(folder.path)
    scenario, summary = config.scenario, with_fresh_intervals(summary, config.scored_per_seed)
    maze = scenario.maze.layout() if isinstance(scenario, Scenario) else None
    titles = [f"Test from {cell}" for cell in maze.starts[:STARTS_SHOWN]] if maze else ["Test"]
    sound = scenario.sound_agents()
    return render_page(
        "cooperation.html",
        config=config,
        scenario=scenario,
        agents=len(scenario.trainees()),
        sound=len(sound),
        starts=scenario.starts,
        verdict=verdict(summary),
        warning=warning(summary),
        comparison=comparison(summary),
        curves=[
            inline_image(charts.curves_around_share(arrays, sound, start, title))
            for start, title in enumerate(titles)
        ],
        trust=trust_section(arrays, maze),
        maze=_maze_pictures(scenario, maze, arrays) if maze else None,
        settings=Table(["Key", "Value"], _settings_rows(config), 2),
    )


def _maze_pictures(scenario: Any, maze: Maze, arrays: Arrays) -> dict[str, Any]:
    blocked, trainees = arrays["blocked"], scenario.trainees()
    moments = {"before": "before the share", "after": "after the share"}
    if "before" not in arrays:
        moments = {"after": "after training"}
    shown, fields = _most_unlike(trainees[: len(arrays["after"])]), {}
    scale = charts.value_range(*(arrays[name][shown] for name in moments))
    for agent in shown:
        goal = trainees[agent].goal
        goals = maze.goals if goal is None else (scenario.maze.goals[goal],)
        for name, words in moments.items():
            title, own = f"Agent {agent} {words}", replace(maze, goals=goals)
            fields[title] = inline_image(
                charts.q_field(own, blocked, arrays[name][agent], scale, title)
            )
    sources = None
    if "sources" in arrays:
        sources = inline_image(
            charts.knowledge_map(maze, blocked, arrays["sources"], len(trainees))
        )
    return {"fields": fields, "fields_shown": len(shown), "sources": sources}


def _most_unlike(trainees: list[Trainee]) -> list[int]:
    """The agents to draw: the first with each goal and fault, and then the first of the rest."""
    kinds = [(trainee.goal, trainee.listed.fault) for trainee in trainees]
    order = sorted(range(len(kinds)), key=lambda agent: kinds[agent] in kinds[:agent])
    return sorted(order[:AGENTS_SHOWN])


def _settings_rows(config: CooperationConfig) -> list[tuple[str, str]]:
    scenario = config.scenario
    left_out = {"file", "map", "problems"}
    values = scenario.model_dump(mode="json")
    sharing, maze = scenario.sharing, values.get("maze", {})
    values["sharing"]["decay"] = None if sharing.is_timed else sharing.kept_per_trial
    if maze.get("problem_goals") != "own":
        left_out.add("problem_goals")
    tables = {name: values.get(name, {}) for name in TABLES}
    for index, group in enumerate(values["agents"]):
        if any(group.get(key) is not None for key in ("goal", "fault")) or group.get("arguments"):
            tables[f"agents.{index}"] = group
    return [
        (f"{name}.{key}", textwrap.shorten(json.dumps(value, ensure_ascii=False), 200))
        for name, table in tables.items()
        for key, value in table.items()
        if key not in left_out and value not in (None, [], {})
    ]
