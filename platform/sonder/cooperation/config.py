"""From a name or a file, and a user's changes, to a run's config: checked, and self-contained."""

import copy
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import Field

from sonder.cooperation.catalogue import SCENARIOS, scenario_file
from sonder.runs.config import RunConfig
from sonder.runs.folder import PathLike, RunFolder
from sonder.runs.samples import with_fresh_intervals
from sonder_cluster.tabular.scenario import MAX_AGENTS, Scenario
from sonder_envs.errors import InputError, unknown
from sonder_envs.inputs import parse_toml, read_text, validate
from sonder_envs.mazes.settings import check_own_goals, resolve_maze
from sonder_envs.plugins import load_callable
from sonder_envs.resources import WITHOUT_TORCH, require_memory

DEFAULT_SEEDS = 32
MAX_SEED = 2**62
MAZE_SUFFIXES = (".txt", ".map", ".scen")
# A state's 32 bytes of table are held by its agent, the service, Ray's store and a checkpoint,
# several of them twice. This covers the measured peak.
BYTES_PER_AGENT_STATE = 320


class CooperationConfig(RunConfig):
    command = "cooperate"

    name: str
    scenario: Scenario
    seed: int = Field(default=0, ge=0, le=MAX_SEED)
    seeds: int = Field(default=1, ge=1, le=1_000_000)

    @property
    def label(self) -> str:
        return f"{self.name}-{self.scenario.sharing.rule}"

    @property
    def seed_range(self) -> range:
        return range(self.seed, self.seed + self.seeds)

    @property
    def scored_per_seed(self) -> int:
        """How many test trials a seed's figures are means of."""
        scenario = self.scenario
        return len(scenario.sound_agents()) * scenario.starts * len(scenario.trials.scored_trials)


def prepare(scenario: PathLike, **arguments: Any) -> dict[str, Any]:
    """`resolve_config` as plain data."""
    return resolve_config(scenario, **arguments).model_dump(mode="json")


def resolve_config(
    scenario: PathLike,
    settings: Mapping[str, Any] | None = None,
    *,
    sharing: str | None = None,
    seed: int = 0,
    seeds: int = DEFAULT_SEEDS,
) -> CooperationConfig:
    """Checks these arguments of `cooperate`, and starts nothing."""
    changes = {**(settings or {}), **({} if sharing is None else {"sharing.rule": sharing})}
    values = {"name": Path(scenario).stem, "seed": seed, "seeds": seeds}
    config = validate(CooperationConfig, {**values, "scenario": _load(scenario, changes)}, "")
    require_runnable(config)
    return config


def saved_summary(run: RunFolder) -> dict[str, Any]:
    return with_fresh_intervals(run.summary(), CooperationConfig.read(run).scored_per_seed)


def require_runnable(config: CooperationConfig) -> None:
    """Imports the user's own code that the config names, and checks that the run fits in memory."""
    scenario = config.scenario
    for plugin in scenario.sharing.plugins:
        load_callable(plugin)
    run = f"a run of {len(scenario.trainees())} agents over {len(scenario.clock()):,} trials"
    advice = "use fewer agents or trials, or a smaller maze"
    require_memory(memory_needed(config), WITHOUT_TORCH, subject=run, advice=advice)


def memory_needed(config: CooperationConfig) -> int:
    """About how many bytes the run's tables and results take."""
    scenario = config.scenario
    agents, starts = len(scenario.trainees()), len(scenario.maze.starts or ())
    drawing = scenario.maze.map or ""
    states = len(drawing) - drawing.count("#") - drawing.count("\n")
    results = agents * (len(scenario.clock()) + starts * scenario.trials.test)
    results += config.seeds * (agents + starts)
    return agents * states * BYTES_PER_AGENT_STATE + 64 * results


def _load(name: PathLike, settings: Mapping[str, Any]) -> Scenario:
    source = str(name)
    path = scenario_file(source) if source in SCENARIOS else Path(name)
    path = path.expanduser() if source.startswith("~/") else path
    if re.fullmatch(r"[\w-]{0,60}", source) and not path.is_file():
        raise unknown("scenario", source, SCENARIOS)
    if path.suffix.lower() in MAZE_SUFFIXES:
        values: dict[str, Any] = {"maze": {"file": path.name}}
    else:
        values = parse_toml(read_text(path), source)
    for key, value in settings.items():
        if key.startswith("agents."):
            values["agents"] = _listed_agents(values.get("agents"), key)
        _assign(values, key, copy.deepcopy(value))
    scenario = validate(Scenario, values, source)
    # A path in a file is relative to that file, and one on the command line to where it was typed.
    folder = Path() if "maze.file" in settings else path.parent
    maze = resolve_maze(scenario.maze, folder, source)
    scenario = scenario.model_copy(update={"maze": maze})
    _check_places(scenario, source)
    return scenario


def _check_places(scenario: Scenario, source: str) -> None:
    maze = scenario.maze
    zones = {f"zones.{index}": zone for index, zone in enumerate(scenario.zones)}
    for index, group in enumerate(scenario.agents):
        for key, number, cells in (("start", group.start, maze.starts), ("goal", group.goal, maze.goals)):
            if number is not None and number >= len(cells or ()):
                raise InputError(
                    f"{source}: agents.{index}.{key} is {number}, and the maze's {key}s are "
                    f"numbered 0 to {len(cells or ()) - 1}"
                )
        if group.fault_zone:
            zones[f"agents.{index}.fault_zone"] = group.fault_zone
    rows = (maze.map or "").split()
    for key, zone in zones.items():
        if zone.rows[0] > zone.rows[1] or zone.columns[0] > zone.columns[1]:
            raise InputError(f"{source}: {key}: give the first row or column, then the last")
        if zone.rows[0] >= len(rows) or zone.columns[0] >= len(rows[0]):
            raise InputError(
                f"{source}: {key} is outside the maze, which has {len(rows)} rows and "
                f"{len(rows[0])} columns"
            )
    if goals := scenario.own_goals():
        check_own_goals(maze, goals, source)


def _listed_agents(agents: Any, key: str) -> Any:
    """A number of agents becomes a list, so that one of them can be changed."""
    if agents is None:
        raise InputError(f"cannot set {key}: the scenario lists no agents; give --agents N too")
    return [{} for _ in range(int(agents))] if agents in range(1, MAX_AGENTS + 1) else agents


def _assign(values: Any, key: str, value: Any) -> None:
    *tables, last = key.split(".")
    try:
        for part in tables:
            values = values[int(part)] if isinstance(values, list) else values.setdefault(part, {})
        values[int(last) if isinstance(values, list) else last] = value
    except (AttributeError, IndexError, TypeError, ValueError):
        raise InputError(f"cannot set {key}: the scenario has no such table or entry") from None
