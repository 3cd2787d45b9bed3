"""The code that a stored config names. It may be a stranger's, so none is imported unasked."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sonder_envs.errors import InputError
from sonder_envs.inputs import validate
from sonder_envs.plugins import (
    GREEDY,
    IN_FILE,
    hold,
    is_held,
    is_reference,
    is_unnamed,
    load_object,
    name_of,
    untagged,
)

if TYPE_CHECKING:
    from sonder_envs.source import EnvSource

_own: dict[Path, list[str]] = {}
"""By folder, the code that this process itself named for a run."""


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


def untrusted(names: Collection[str], trust: Collection[Any], run: Path | None = None) -> list[str]:
    """`trust` has references, the functions that they name, or the paths of models."""
    trusted = [trust] if isinstance(trust, str) else trust
    given = [name_of(each).removeprefix(GREEDY) for each in trusted]
    given += [f"{IN_FILE}{Path(each).expanduser().resolve()}" for each in given]
    given += _own.get(run.resolve(), ()) if run else ()
    return [
        name for name in names if is_reference(name) and name not in given and not is_held(name)
    ]


def trust_own(run: Path, code: list[str]) -> None:
    _own[run.resolve()] = code


def take_again(problem: "EnvSource", game: Any, others: Mapping[str, Any] | None) -> list[str]:
    """Has the objects stand for the code that a run names, and returns what is thereby trusted."""
    rest = {str(agent): policy for agent, policy in (others or {}).items()}
    default = rest.pop("*", None)
    coded = {name: policy for name, policy in problem.sources.items() if is_reference(policy)}
    if strays := rest.keys() - coded.keys():
        raise InputError(f"others: the run names no code for {min(strays)!r}, but for {[*coded]}")
    pairs = [(policy, rest.get(name, default)) for name, policy in coded.items()]
    if game is not None:
        if problem.recipe is None:
            raise InputError(f"game: the run holds its own copy of {problem.name}")
        pairs.append((problem.recipe.function, game))
    pairs = [(stored, thing) for stored, thing in pairs if thing is not None]
    for stored, thing in pairs:
        given = name_of(thing).removeprefix(GREEDY)
        if is_unnamed(stored) or (stored.startswith("__main__:") and given != stored):
            hold(stored, load_object(given))
        elif untrusted([stored], [thing]):
            raise InputError(f"the run was made with {stored}, not {untagged(given)}")
    return [stored for stored, _ in pairs]


def require_given(problem: "EnvSource", missing: Collection[str], run: object) -> None:
    lost = {name for name in missing if is_unnamed(name)}
    game = ["game=..."] if problem.recipe and problem.recipe.function in lost else []
    agents = [f"{name!r}: ..." for name, policy in problem.sources.items() if policy in lost]
    if arguments := ", ".join(game + [f"others={{{', '.join(agents)}}}"] * bool(agents)):
        raise InputError(
            f"{run} was made with objects that have no name to import, and a run folder holds no "
            f"code; call this from Python, and give them again: {arguments}"
        )
