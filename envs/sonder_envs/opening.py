"""From what a user names, a game or a function that builds an environment, to an `EnvSource`."""

import os
from collections.abc import Callable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from sonder_envs.adapters.config import build_env
from sonder_envs.errors import InputError
from sonder_envs.games.game import Game, check_winnable, load_game
from sonder_envs.games.seating import reseated
from sonder_envs.inputs import validate
from sonder_envs.plugins import is_reference, name_of, names_of, untagged
from sonder_envs.source import EnvSource

GameLike = Game | str | os.PathLike[str] | Callable[..., Any]
ADAPTER_OPTIONS = ("learner", "env_arguments", "max_rounds", "fixed_symbols", "moves")


def open_environment(
    game: GameLike, others: Mapping[str, Any], options: Mapping[str, Any]
) -> tuple[EnvSource, Path]:
    """`others` gives agents their policies, and `options` are among ADAPTER_OPTIONS.

    Also returns the folder in which a policy's relative path is looked for first.
    """
    policies = names_of(others)
    if not isinstance(game, Game) and is_code(name_of(game)):
        from sonder_envs.adapters.probing import Request, probe

        recipe = probe(name_of(game), validate(Request, {**options, "others": policies}, ""))
        return EnvSource(name=untagged(recipe.function), recipe=recipe), Path()
    if strays := options.keys() - {"learner"}:
        raise InputError(f"{min(strays)} is for PettingZoo environments; a game file has its own")
    loaded = reseated(load_game(game), options.get("learner"), policies)  # type: ignore[arg-type]
    check_winnable(loaded)
    beside = loaded.source.parent if loaded.source else Path()
    return EnvSource.of_game(loaded), beside


def open_seat(
    game: GameLike, agent: str | None, options: Mapping[str, Any]
) -> tuple[EnvSource, Path]:
    """For watching `agent`. A seat that comes with no policy moves at random."""
    if isinstance(game, Game) or not is_code(name_of(game)):
        return open_environment(game, {}, options)
    if agent is None:
        raise InputError("say whose values to infer, and how it plays, with --other NAME=POLICY")
    return open_with_grid(game, {"*": "random"}, {**options, "learner": agent})


def first_agent(game: GameLike, options: Mapping[str, Any]) -> str | None:
    """Of a PettingZoo environment. A game needs none to be opened."""
    if isinstance(game, Game) or not is_code(name_of(game)):
        return None
    with closing(build_env(name_of(game), options.get("env_arguments", {}))) as env:
        return next(map(str, getattr(env, "possible_agents", ())), "")


def open_with_grid(
    game: GameLike, others: Mapping[str, Any], options: Mapping[str, Any]
) -> tuple[EnvSource, Path]:
    """As `open_environment`, but a view that is centred on the agent need not be declared."""
    source, beside = open_environment(game, others, options)
    if source.recipe is None:
        return source, beside

    from sonder_envs.adapters.grid_detection import detect_grid

    found = detect_grid(source.recipe)
    return open_environment(game, others, {**options, **found}) if found else (source, beside)


def is_code(name: str, beside: Path = Path()) -> bool:
    return is_reference(name) and not (beside / name).exists()
