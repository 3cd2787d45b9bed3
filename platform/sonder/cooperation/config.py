"""From a name or a file, and a user's changes, to a run's config: checked, and self-contained."""

import copy
import math
import os
import re
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from pydantic import Field, field_validator

from sonder.cooperation.catalogue import SCENARIOS, scenario_file
from sonder.runs.config import RunConfig
from sonder.runs.folder import PathLike, RunFolder
from sonder.runs.samples import with_fresh_intervals
from sonder_cluster.tabular.scenario import MAX_AGENTS, GymScenario, Scenario
from sonder_envs.errors import InputError, unknown
from sonder_envs.inputs import parse_toml, read_text, validate
from sonder_envs.mazes.maze import ACTIONS
from sonder_envs.mazes.settings import check_own_goals, resolve_maze
from sonder_envs.plugins import is_reference, load_callable
from sonder_envs.resources import WITHOUT_TORCH, require_memory

DEFAULT_SEEDS = 32
MAX_SEED = 2**62
MAZE_SUFFIXES = (".txt", ".map", ".scen")
# A state's 32 bytes of table are held by its agent, the service, Ray's store and a checkpoint,
# several of them twice. This covers the measured peak.
BYTES_PER_AGENT_STATE = 320
# Under `trusted`, an agent counts and times its moves from each state that it has been in.
BYTES_PER_TIMED_STATE = 560
# A learner keeps going back over its own ground, so few of its steps reach a new state.
STEPS_PER_NEW_STATE = 10


class CooperationConfig(RunConfig):
    command = "cooperate"

    name: str
    scenario: Scenario | GymScenario
    seed: int = Field(default=0, ge=0, le=MAX_SEED)
    seeds: int = Field(default=1, ge=1, le=1_000_000)

    @field_validator("scenario", mode="before")
    @classmethod
    def _of_its_kind(cls, values: Any) -> Any:
        """So that a fault is named once, and not for each kind that the scenario might be."""
        if not isinstance(values, dict):
            return values
        return (GymScenario if "environment" in values else Scenario).model_validate(values)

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
    loaded = _load(scenario, changes)
    is_named = isinstance(loaded, GymScenario) and loaded.environment.name == str(scenario)
    name = re.split("[:/]", str(scenario))[-1] if is_named else Path(scenario).stem
    values = {"name": name, "scenario": loaded, "seed": seed, "seeds": seeds}
    config = validate(CooperationConfig, values, "")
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
    """About how many bytes the run's tables, counts and results take."""
    scenario = config.scenario
    agents, starts = len(scenario.trainees()), scenario.starts
    if isinstance(scenario, GymScenario):
        states = math.ceil(math.prod(_table_shape(scenario)) / len(ACTIONS))
        max_steps = scenario.environment.max_steps
    else:
        drawing = scenario.maze.map or ""
        states = len(drawing) - drawing.count("#") - drawing.count("\n")
        max_steps = scenario.maze.max_steps
    steps = (len(trainee.trials) * max_steps for trainee in scenario.trainees())
    visited = sum(min(states, each // STEPS_PER_NEW_STATE) for each in steps)
    counts = visited * BYTES_PER_TIMED_STATE if scenario.sharing.is_timed else 0
    results = agents * (len(scenario.clock()) + starts * scenario.trials.test)
    results += config.seeds * (agents + starts)
    return agents * states * BYTES_PER_AGENT_STATE + counts + 64 * results


def _table_shape(scenario: GymScenario) -> tuple[int, int]:
    """Opens the environment with each group's arguments, and so checks it."""
    from sonder_envs.discrete import DiscreteEnv

    name, shapes = scenario.environment.name, set()
    for own in [group.arguments for group in scenario.agents] or [{}]:
        with closing(DiscreteEnv(name, scenario.environment.arguments | own)) as env:
            shapes.add(env.shape)
    if len(shapes) > 1:
        raise InputError(
            f"{name}: all agents need the same numbers of states and actions, and their arguments "
            f"give {' and '.join(map(str, sorted(shapes)))}"
        )
    return shapes.pop()


def _names_an_environment(source: str) -> bool:
    if is_reference(source):
        return Path(source).suffix.lower() not in (".toml", *MAZE_SUFFIXES)
    from sonder_envs.discrete import is_registered

    return bool(re.fullmatch(r"[\w./-]+-v[0-9]+", source)) or is_registered(source)


def _load(name: PathLike, settings: Mapping[str, Any]) -> Scenario | GymScenario:
    source = str(name)
    path = scenario_file(source) if source in SCENARIOS else Path(name)
    path = path.expanduser() if source.startswith("~/") else path
    values: dict[str, Any]
    if not os.path.isfile(path) and _names_an_environment(source):  # noqa: PTH113
        values = {"environment": {"name": source}}
    elif re.fullmatch(r"[\w-]{0,60}", source) and not path.is_file():
        raise unknown("scenario", source, SCENARIOS)
    elif path.suffix.lower() in MAZE_SUFFIXES:
        values = {"maze": {"file": path.name}}
    else:
        values = parse_toml(read_text(path), source)
    for key, value in settings.items():
        if key.startswith("agents."):
            values["agents"] = _listed_agents(values.get("agents"), key)
        _assign(values, key, copy.deepcopy(value))
    if "environment" in values:
        if "maze" in values:
            raise InputError(f"{source}: give either a maze or an environment, and its own keys")
        return validate(GymScenario, values, source)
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
        for key, number, cells in (
            ("start", group.start, maze.starts),
            ("goal", group.goal, maze.goals),
        ):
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
