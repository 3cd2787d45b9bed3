"""The code that a stored config names. It may be a stranger's, so none is imported unasked."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from sonder_envs.errors import InputError
from sonder_envs.inputs import validate
from sonder_envs.plugins import is_reference


def named_code(config: Mapping[str, Any], source: Path | str) -> list[str]:
    """Every `package.module:name` that running the config would import, of any command."""
    damaged = f"{source} is damaged"
    try:
        runs = [config, *(cell["config"] for cell in config.get("cells", ()))]
        runs += config.get("runs", {}).values()
        games: dict[Any, list[str]] = {}
        names = [name for run in runs for name in _names(run, damaged, games)]
        return list(dict.fromkeys(filter(is_reference, names)))
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{damaged}: {error!r}") from None


def _names(run: Mapping[str, Any], damaged: str, games: dict[Any, list[str]]) -> Iterator[str]:
    """`games` keeps what each problem names, since a sweep repeats a few of them many times."""
    if "problem" in run:
        from sonder_policies.settings import PARTS

        problem = {**run["problem"], "frozen": dict.fromkeys(run["problem"].get("frozen", ()))}
        if (key := repr(problem)) not in games:
            games[key] = _code_of_problem(problem, damaged)
        yield from games[key]
        yield from (run["settings"].get(part, "") for part in PARTS)
    if "scenario" in run:
        from sonder_policies.tabular.settings import Sharing

        yield from validate(Sharing, run["scenario"].get("sharing", {}), damaged).plugins
        yield run["scenario"].get("environment", {}).get("name", "")


def _code_of_problem(stored: dict[str, Any], damaged: str) -> list[str]:
    """Frozen networks name no code, and their weights are in other files, so they go unchecked."""
    from sonder_envs.adapters.config import PettingZooConfig
    from sonder_policies.problem import Problem

    recipe = stored.get("recipe") and validate(PettingZooConfig, stored["recipe"], damaged)
    fields: dict[str, Any] = stored | {"recipe": recipe}
    return Problem.model_construct(**fields).code


def require_planned(stored: Mapping[str, Any], planned: Mapping[str, Any], path: Path) -> None:
    """A trial runs from its own folder's config, which may not add to the code of its sweep."""
    if (code := named_code(stored, path)) and (extra := untrusted(code, named_code(planned, path))):
        raise InputError(
            f"{path} names the code {extra[0]!r}, which is no part of this trial; "
            "delete that folder to run the trial anew"
        )


def trust_options(code: Collection[str]) -> list[str]:
    return [word for reference in code for word in ("--trust", reference)]


def untrusted(names: Collection[str], trust: Collection[str]) -> list[str]:
    trusted = [trust] if isinstance(trust, str) else trust
    return [name for name in names if is_reference(name) and name not in trusted]
