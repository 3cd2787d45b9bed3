"""report.html for one run of `cooperate`."""

import json
import textwrap
from typing import Any

from sonder.cooperation.config import CooperationConfig
from sonder.cooperation.results import read_arrays
from sonder.reports.charts import inline_image
from sonder.reports.cooperation import charts
from sonder.reports.cooperation.tables import comparison, verdict
from sonder.reports.html import render_page
from sonder.reports.tables import Table
from sonder.runs.folder import RunFolder
from sonder.runs.samples import with_fresh_intervals

STARTS_SHOWN = 4
AGENTS_SHOWN = 3


def render_report(folder: RunFolder, summary: dict[str, Any]) -> str:
    config, arrays = CooperationConfig.read(folder), read_arrays(folder.path)
    scenario, summary = config.scenario, with_fresh_intervals(summary, config.scored_per_seed)
    maze, blocked = scenario.maze.layout(), arrays["blocked"]
    agents = len(scenario.trainees())
    moments = {"before": "before the share", "after": "after the share"}
    if "before" not in arrays:
        moments = {"after": "after training"}
    scale = charts.value_range(*(arrays[name][:AGENTS_SHOWN] for name in moments))
    fields = {
        (title := f"Agent {agent} {words}"): inline_image(
            charts.q_field(maze, blocked, arrays[name][agent], scale, title)
        )
        for agent in range(min(AGENTS_SHOWN, len(arrays["after"])))
        for name, words in moments.items()
    }
    curves = [
        inline_image(charts.steps_around_share(arrays, start, cell))
        for start, cell in enumerate(maze.starts[:STARTS_SHOWN])
    ]
    sources = None
    if "sources" in arrays:
        sources = inline_image(charts.knowledge_map(maze, blocked, arrays["sources"], agents))
    return render_page(
        "cooperation.html",
        config=config,
        scenario=scenario,
        agents=agents,
        starts=len(maze.starts),
        verdict=verdict(summary),
        comparison=comparison(summary),
        curves=curves,
        fields=fields,
        fields_shown=len(fields) // len(moments),
        sources=sources,
        settings=Table(["Key", "Value"], _settings_rows(config), 2),
    )


def _settings_rows(config: CooperationConfig) -> list[tuple[str, str]]:
    scenario = config.scenario
    left_out = {"file", "map", "problems", "problem_goals"}
    values = scenario.model_dump(mode="json")
    values["sharing"]["decay"] = scenario.sharing.kept_per_trial
    return [
        (f"{table}.{key}", textwrap.shorten(json.dumps(value, ensure_ascii=False), 200))
        for table in ("sharing", "learning", "trials", "maze")
        for key, value in values[table].items()
        if key not in left_out and value not in (None, [])
    ]
