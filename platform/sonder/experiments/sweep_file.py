"""The sweep file. Checking one imports neither torch nor Ray."""

import itertools
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from sonder.experiments.cells import Cell, SweepConfig
from sonder.experiments.code import CodeDigests
from sonder.experiments.trials import Command, Trial
from sonder_envs.errors import InputError
from sonder_envs.inputs import Settings, parse_toml, read_text, validate
from sonder_envs.plugins import is_reference

MAX_TRIALS = 100_000
# A population shares Python's cost among its seeds; a larger one leaves fewer trials to spread.
DEFAULT_POPULATION = {"train": 4, "cooperate": 100}
NOT_PARAMETERS = {
    "seed": "set it at the top of the file",
    "seeds": "set it at the top of the file",
    "method": "list it under `methods`",
    "sharing.rule": "list it under `methods`",
    "game": "list it under `games`",
    "baseline": "add selfish to `methods`",
    "env_runners": "a sweep spreads trials over the cores instead",
    "processes": "a sweep spreads trials over the cores instead",
}

Count = Annotated[int, Field(ge=1, le=10**9, strict=True)]
Names = Annotated[list[Annotated[str, Field(min_length=1)]], Field(min_length=1)]


class SweepFile(Settings):
    games: Names | None = None
    scenarios: Names | None = None
    methods: Names | None = None
    seed: int = Field(0, ge=0, strict=True)
    seeds: Count = 1
    population: Count | None = None
    threads: Count = 1
    parameters: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check_places(self) -> Self:
        if (self.games is None) == (self.scenarios is None):
            raise ValueError("give either `games` or `scenarios`")
        return self


def read_sweep(path: Path) -> SweepConfig:
    """Checks every combination, so that a mistake in the last one starts nothing."""
    source = str(path)
    sweep = validate(SweepFile, parse_toml(read_text(path), source), source)
    command: Command = "train" if sweep.games else "cooperate"
    population = min(sweep.population or DEFAULT_POPULATION[command], sweep.seeds)
    axes = dict(_axes(sweep.parameters, source))
    places = sweep.games or sweep.scenarios or []
    methods: list[str | None] = [*sweep.methods] if sweep.methods else [None]
    combinations = len(places) * len(methods) * math.prod(map(len, axes.values()))
    count = combinations * -(-sweep.seeds // population)
    if count > MAX_TRIALS:
        raise InputError(f"{source}: {count:,} trials are over the limit of {MAX_TRIALS:,}")
    # The last population is checked, since it has the largest seeds.
    seeds = {"seed": sweep.seed + sweep.seeds - population, "seeds": population}
    cells: dict[str, Cell] = {}
    digests = CodeDigests()
    for place, method, *values in itertools.product(places, methods, *axes.values()):
        settings = dict(zip(axes, values, strict=True))
        try:
            config, choices = _prepare(command, _locate(place, path), method, settings, seeds)
        except InputError as error:
            raise InputError(f"{source}: {error}") from None
        varied = {k: _as_taken(k, v, config) for k, v in settings.items() if len(axes[k]) > 1}
        cell = Cell(choices=choices | varied, config=digests.stamp(config))
        cells.setdefault(Trial("", command, config).fingerprint, cell)
    if len({cell.label for cell in cells.values()}) < len(cells):
        raise InputError(f"{source}: two different files have the same name; rename one")
    return SweepConfig(
        name=path.stem,
        trial_command=command,
        seed=sweep.seed,
        seeds=sweep.seeds,
        population=population,
        threads=sweep.threads,
        cells=list(cells.values()),
    )


def _axes(table: Mapping[str, Any], source: str, prefix: str = "") -> Iterator[tuple[str, list]]:
    """Each parameter's values, by its dotted key. A single value is a list of one."""
    for name, value in table.items():
        key = prefix + name
        if key in NOT_PARAMETERS:
            raise InputError(f"{source}: {key!r} is not a parameter; {NOT_PARAMETERS[key]}")
        if value == []:
            raise InputError(f"{source}: parameters.{key} has no values")
        if isinstance(value, dict):
            yield from _axes(value, source, f"{key}.")
        else:
            yield key, value if isinstance(value, list) else [value]


def _as_taken(key: str, value: Any, config: dict[str, Any]) -> Any:
    """TOML's 1e6 is a float, and a setting that counts takes it as 1000000."""
    taken = config.get("scenario") or (config["problem"]["recipe"] or {}) | config["settings"]
    for name in key.split("."):
        taken = taken.get(name) if isinstance(taken, dict) else None
    return taken if type(value) is float and type(taken) is int else value


def _nested(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The inverse of dotted keys, for tables such as a PettingZoo environment's `others`."""
    tables: dict[str, Any] = {}
    for key, value in settings.items():
        *parents, name = key.split(".")
        table = tables
        for parent in parents:
            if not isinstance(table := table.setdefault(parent, {}), dict):
                raise InputError(f"cannot set {key}: {parent} has a value, and is not a table")
        table[name] = value
    return tables


def _locate(place: str, sweep_file: Path) -> str:
    """A path is relative to the sweep file. A built-in's name or a function's is left as it is."""
    path = Path(place).expanduser()
    is_path = not is_reference(place) and (path.suffix or len(path.parts) > 1)
    return str(sweep_file.parent / path) if is_path else place


def _prepare(
    command: Command, place: str, method: str | None, settings: dict[str, Any], seeds: dict
) -> tuple[dict[str, Any], dict[str, str]]:
    """The command's config, and the names that it resolved the place and the method to."""
    if command == "train":
        from sonder.training.resolver import prepare as prepare_training

        options = _nested(settings) | seeds | ({"method": method} if method else {})
        config = prepare_training(place, **options)
        return config, {"game": config["problem"]["name"], "method": config["settings"]["method"]}
    from sonder.cooperation.config import prepare as prepare_cooperation

    config = prepare_cooperation(place, sharing=method, settings=settings, **seeds)
    return config, {"scenario": config["name"], "method": config["scenario"]["sharing"]["rule"]}
