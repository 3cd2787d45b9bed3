"""report.html for one run of `cooperate`."""

from dataclasses import replace
from itertools import groupby, islice
from typing import Any

import numpy as np

from sonder.cooperation.config import CooperationConfig
from sonder.cooperation.results import Arrays, read_arrays
from sonder.reports.charts import Picture
from sonder.reports.cooperation import charts
from sonder.reports.cooperation.tables import comparison, findings, named, verdict
from sonder.reports.cooperation.trust import trust_section
from sonder.reports.html import Page, render_page
from sonder.reports.settings import settings_table
from sonder.runs.folder import RunFolder
from sonder.runs.samples import with_fresh_intervals
from sonder.tables import Table
from sonder_cluster.tabular.scenario import Scenario, Trainee
from sonder_envs.mazes.maze import Maze
from sonder_policies.values.verdicts import listed

STARTS_SHOWN = 4
AGENTS_SHOWN = 3
TABLES = ("sharing", "learning", "trials", "maze", "environment")


def render_report(folder: RunFolder, summary: dict[str, Any]) -> Page:
    config, arrays = CooperationConfig.read(folder), read_arrays(folder.path)
    scenario, summary = config.scenario, with_fresh_intervals(summary, config.scored_per_seed)
    maze = scenario.maze.layout() if isinstance(scenario, Scenario) else None
    titles = [f"Test from {cell}" for cell in maze.starts] if maze else ["Test"]
    sound = scenario.sound_agents()
    curves = (
        Picture(
            title, charts.curves_around_share(arrays, sound, start, title), f"Training. {title}"
        )
        for start, title in enumerate(titles)
    )
    page = render_page(
        "cooperation.html",
        config=config,
        scenario=scenario,
        agents=len(scenario.trainees()),
        sound=len(sound),
        starts=scenario.starts,
        verdict=verdict(summary),
        findings=findings(summary),
        comparison=comparison(summary),
        curves=list(islice(curves, STARTS_SHOWN)),
        schedule=_schedule(scenario.trainees(), maze),
        doors=_doors(scenario) if isinstance(scenario, Scenario) else [],
        trust=trust_section(arrays, maze),
        maze=_maze_pictures(scenario, maze, arrays) if maze else None,
        settings=_settings(config),
    )
    page.overflow = curves
    return page


def _schedule(trainees: list[Trainee], maze: Maze | None) -> Table:
    """Neighbours with the same trials, goal and fault share a row."""
    rows, has_faults = [], any(each.listed.fault for each in trainees)
    alike = groupby(enumerate(trainees), lambda n: (n[1].trials, n[1].goal, n[1].listed.fault))
    for (trials, goal, fault), members in alike:
        numbers, starts = zip(*((n, each.start) for n, each in members), strict=True)
        trains = f"{trials[0]} to {trials[-1]}" if trials else "none"
        row = {"Who": named("agent", np.array(numbers)), "Training trials": trains}
        if maze:
            cells = listed([str(maze.starts[start]) for start in dict.fromkeys(starts)])
            row["Start"] = cells + ("" if goal is None else f", for the goal {maze.goals[goal]}")
        rows.append(row | ({"Fault": fault or ""} if has_faults else {}))
    return Table(list(rows[0]), [list(row.values()) for row in rows], len(rows[0]))


def _doors(scenario: Scenario) -> list[str]:
    return [
        f"From trial {change.at}, the doors that are shut: {listed(change.shut or ['none'])}."
        for change in scenario.maze.doors
    ]


def _maze_pictures(scenario: Any, maze: Maze, arrays: Arrays) -> dict[str, Any]:
    blocked, trainees = arrays["blocked"], scenario.trainees()
    moments = {"before": "before the share", "after": "after the share"}
    if "before" not in arrays:
        moments = {"after": "after training"}
    shown, fields = _most_unlike(trainees[: len(arrays["after"])]), []
    scale = charts.value_range(*(arrays[name][shown] for name in moments))
    for agent in shown:
        goal = trainees[agent].goal
        goals = maze.goals if goal is None else (scenario.maze.goals[goal],)
        for name, words in moments.items():
            title, own = f"Agent {agent} {words}", replace(maze, goals=goals)
            chart = charts.q_field(own, blocked, arrays[name][agent], scale, title)
            fields.append(Picture(title, chart, title))
    sources = None
    if "sources" in arrays:
        chart = charts.knowledge_map(maze, blocked, arrays["sources"], len(trainees))
        sources = Picture("sources", chart, "Each state in the colour of its main source")
    return {"fields": fields, "fields_shown": len(shown), "sources": sources}


def _most_unlike(trainees: list[Trainee]) -> list[int]:
    """The agents to draw: the first with each goal and fault, and then the first of the rest."""
    kinds = [(trainee.goal, trainee.listed.fault) for trainee in trainees]
    order = sorted(range(len(kinds)), key=lambda agent: kinds[agent] in kinds[:agent])
    return sorted(order[:AGENTS_SHOWN])


def _settings(config: CooperationConfig) -> Table:
    scenario = config.scenario
    values = scenario.model_dump(mode="json")
    sharing, maze = scenario.sharing, values.get("maze", {})
    values["sharing"]["decay"] = None if sharing.is_timed else sharing.kept_per_trial
    maze["problems"] = None
    if maze.get("problem_goals") != "own":
        maze["problem_goals"] = None
    tables = {name: values.get(name, {}) for name in TABLES}
    for index, group in enumerate(values["agents"]):
        if any(group.get(key) is not None for key in ("goal", "fault")) or group.get("arguments"):
            tables[f"agents.{index}"] = group
    return settings_table(tables)
