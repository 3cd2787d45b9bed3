"""From what a user names, a game or a foreign environment with its policies, to a `Problem`."""

import math
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import safetensors.numpy

from sonder_envs.errors import InputError, RunError
from sonder_envs.foreign.encoding import observed
from sonder_envs.foreign.generators import hashed
from sonder_envs.foreign.recipe import Recipe
from sonder_envs.games.description import describe
from sonder_envs.games.game import Game, load_game
from sonder_envs.games.layout import check_winnable
from sonder_envs.games.symbols import FLOOR, PELLET
from sonder_envs.inputs import validate
from sonder_envs.plugins import is_reference, load_callable, load_object
from sonder_envs.task import Task
from sonder_policies.problem import FrozenNetwork, FrozenRun, Problem, unscripted

GameLike = Game | str | os.PathLike[str] | Callable[..., Any]
RLLIB_MARK = "class_and_ctor_args.pkl"
TRIAL_WORLDS, TRIAL_ROUNDS = 2, 33
FOREIGN_OPTIONS = ("learner", "env_arguments", "max_rounds", "fixed_symbols", "moves")


def resolve_problem(game: GameLike, others: Mapping[str, Any], options: dict[str, Any]) -> Problem:
    """`others` gives agents their policies, and `options` are among FOREIGN_OPTIONS."""
    policies = {name: _name_of(policy) for name, policy in others.items()}
    if isinstance(game, Game) or not _is_code(_name_of(game)):
        if options:
            raise InputError(f"{min(options)} is for foreign environments; a game file has its own")
        return _game_problem(load_game(game), policies)  # type: ignore[arg-type]
    from sonder_envs.foreign.probing import Request, probe

    recipe = probe(_name_of(game), validate(Request, options | {"others": policies}, ""))
    frozen = _load_networks(policies, Path(), recipe.task, recipe)
    problem = Problem(name=recipe.function, recipe=recipe, frozen=frozen)
    _try_policies(problem)
    return problem


def _game_problem(game: Game, given: dict[str, str]) -> Problem:
    if given:
        raise InputError("others is for foreign environments; set `policy` in the game file")
    check_winnable(game)
    beside = game.source.parent if game.source else Path()
    frozen = _load_networks(unscripted(game), beside, describe(game), game)
    problem = Problem(name=game.name, text=game.text, frozen=frozen)
    if problem.code:
        _try_policies(problem)
    return problem


def _name_of(thing: Any) -> str:
    """A run folder names the code that it used, so a function must be one that can be imported."""
    if not callable(thing):
        return os.fspath(thing)
    reference = f"{getattr(thing, '__module__', '')}:{getattr(thing, '__qualname__', '<object>')}"
    if "<" in reference or load_object(reference) is not thing:
        raise InputError(f"{thing!r} has no name to import; define it at the top of a module")
    return reference


def _is_code(name: str, beside: Path = Path()) -> bool:
    return is_reference(name) and not (beside / name).exists()


def _load_networks(
    policies: dict[str, str], beside: Path, task: Task, place: Game | Recipe
) -> dict[str, FrozenNetwork]:
    """A relative folder is looked for beside the game file, and then in the working folder."""
    networks: dict[str, FrozenNetwork] = {}
    for name, policy in policies.items():
        try:
            path = beside / Path(policy).expanduser()
            if _is_code(policy, beside):
                load_callable(policy)
            elif policy != "random":
                folder = path if path.is_dir() else Path(policy).expanduser()
                game = place if isinstance(place, Game) else None
                recipe = place if isinstance(place, Recipe) else None
                if (folder / RLLIB_MARK).exists():
                    from sonder.emote.rllib_agents import load_module

                    networks[name] = load_module(folder, name, task, recipe)
                else:
                    networks[name] = load_run(folder, task, task.agents.index(name), game, recipe)
        except InputError as error:
            raise InputError(f"the policy of {name!r}: {error}") from None
    return networks


def load_run(
    path: Path, task: Task, seat: int, game: Game | None, recipe: Recipe | None = None
) -> FrozenRun:
    from sonder.emote.stored import ACTING, StoredRun

    run = StoredRun(path)
    trained, settings = run.problem, run.settings_for(None)
    alike = _shape_of(trained.task, trained.recipe) == _shape_of(task, recipe)
    if not alike or trained.task.actions != task.actions or bool(trained.recipe) == bool(game):
        raise InputError(
            f"{path} trained in {trained.name}, with other observations or actions; in a game, the "
            "map's size, the view and the number of agents must be the same"
        )
    return FrozenRun(
        source=str(path),
        weights=safetensors.numpy.save(run.share(settings, ACTING)),
        task=trained.task,
        settings=settings,
        kinds=_recolouring(game, seat, trained.game) if game else [],
        fields=trained.recipe.fields if trained.recipe else [],
    )


def _shape_of(task: Task, recipe: Recipe | None) -> Any:
    """A frozen run reads an environment's observations by its own fields, whatever the host's."""
    if recipe is None:
        return task.observation.sizes
    return {
        tuple(each.path): (math.prod(each.shape), each.symbols) for each in observed(recipe.fields)
    }


def _recolouring(game: Game, seat: int, trained_in: Game) -> list[int]:
    """It sees the pellets that `seat` eats in the colour that it was trained to eat."""
    eats, ate = game.eats(seat), trained_in.eats(trained_in.learner)
    owners = range(len(game.agents))
    if set(eats) == set(ate):
        return list(range(PELLET + len(owners)))
    food = [PELLET + owner for owner in ate] or [FLOOR]
    litter = [PELLET + owner for owner in owners if owner not in ate] or [FLOOR]
    return [*range(PELLET), *((food if owner in eats else litter)[0] for owner in owners)]


def _try_policies(problem: Problem) -> None:
    """A policy that returns nonsense is refused now, and not once Ray has started."""
    import numpy as np

    try:
        worlds = problem.worlds(np.arange(TRIAL_WORLDS))
        rollout, random = worlds.new_rollout(1), np.random.default_rng(hashed("trial"))
        for _ in range(TRIAL_ROUNDS):
            worlds.observe(rollout, 0)
            legal = rollout.steps.legal[0]
            rollout.steps.action[0] = (legal * (1 + random.random(legal.shape))).argmax(-1)
            worlds.step(rollout, 0)
    except RunError as error:
        raise InputError(str(error)) from error.__cause__
