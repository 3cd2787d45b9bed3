"""Settings as tables, under the dotted keys that `--set` and sweep files take."""

import json
import textwrap
from collections.abc import Iterator, Mapping
from typing import Any

from sonder.experiments.cells import SweepConfig
from sonder.tables import Table
from sonder_cluster.tabular.scenario import Scenario
from sonder_envs.mazes.settings import MazeSettings
from sonder_policies.settings import DEFAULT_METHOD, TrainingSettings

LEFT_OUT = ("seed", "seeds", "description", "maze.map", "maze.file")


def settings_table(values: Mapping[str, Any]) -> Table:
    rows = [
        (key, textwrap.shorten(json.dumps(value, ensure_ascii=False), 200))
        for key, value in dotted(values)
        if key not in LEFT_OUT and value not in (None, [])
    ]
    return Table(["Key", "Value"], rows, 2)


def fixed_settings(config: SweepConfig) -> tuple[Table, Table]:
    """What every combination of a sweep has: that which is not the default, and all of it."""
    first, *rest = (dict(dotted(_settings_in(cell.config))) for cell in config.cells)
    fixed = {key: v for key, v in first.items() if all(each.get(key) == v for each in rest)}
    trains = config.trial_command == "train"
    # A method's own parts are its defaults.
    method = {"method": first["method"]} if trains else {}
    plain = TrainingSettings(**method) if trains else Scenario(maze=MazeSettings(map=""))
    usual = dict(dotted(plain.model_dump(mode="json"))) | {"method": DEFAULT_METHOD}
    chosen = {key: value for key, value in fixed.items() if value != usual.get(key)}
    return settings_table(chosen), settings_table(fixed)


def dotted(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from dotted(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _settings_in(config: Mapping[str, Any]) -> dict[str, Any]:
    if "scenario" in config:
        return config["scenario"]
    recipe = config["problem"].get("recipe") or {}
    given = {"others": recipe.get("others"), "env_arguments": recipe.get("arguments")}
    return config["settings"] | given
