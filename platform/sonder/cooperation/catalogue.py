"""The built-in scenarios, each with a line that describes it."""

import tomllib
from pathlib import Path

SCENARIOS = (
    "segmented",
    "equal",
    "unequal",
    "obstacles-slow",
    "obstacles-fast",
    "doors",
    "contrived",
)


def scenario_file(name: str) -> Path:
    return Path(__file__).with_name("scenarios") / f"{name}.toml"


def scenarios() -> dict[str, str]:
    return {
        name: tomllib.loads(scenario_file(name).read_text(encoding="utf-8"))["description"]
        for name in SCENARIOS
    }
