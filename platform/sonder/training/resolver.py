"""From what a user names, an environment, its agents' policies and settings, to a config."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from sonder.training.config import TrainingConfig, check_memory
from sonder.training.modelling import changed, with_seats_modelled
from sonder.training.stored import ACTING, StoredRun
from sonder_envs.errors import InputError, RunError
from sonder_envs.inputs import validate
from sonder_envs.opening import ADAPTER_OPTIONS, GameLike, is_code, open_environment, open_with_grid
from sonder_envs.plugins import (
    GREEDY,
    IN_FILE,
    file_in,
    load_object,
    packed,
    require_module,
    untagged,
)
from sonder_envs.source import EnvSource
from sonder_policies.actors.frozen import RandomActor, is_baselines_model
from sonder_policies.memory import sized_for
from sonder_policies.problem import FrozenModule, FrozenNetwork, FrozenRun, Problem
from sonder_policies.registry import (
    check_own_parts,
    defaults_for,
    fitted_to,
    is_team,
    make_settings,
    shares_network,
)

RLLIB_MARK = "class_and_ctor_args.pkl"
RUN_OPTIONS = ("env_runners", "processes", "baseline")
TRIAL_WORLDS, TRIAL_ROUNDS = 2, 33


def prepare(game: GameLike, **options: Any) -> dict[str, Any]:
    """The checked config of a run, frozen networks included, as plain data."""
    return resolve(game, options).model_dump(mode="json")


def resolve(game: GameLike, options: Mapping[str, Any]) -> TrainingConfig:
    """Checks all that a user gave, before anything starts."""
    settings = dict(options)
    own = {key: settings.pop(key) for key in RUN_OPTIONS if key in settings}
    others = settings.pop("others", None) or {}
    history = settings.pop("history", 1)
    adapter = {key: v for key in ADAPTER_OPTIONS if (v := settings.pop(key, None)) is not None}
    reserved = (*RUN_OPTIONS, "others", "history", *ADAPTER_OPTIONS)
    checked = make_settings(settings, reserved)
    problem = resolve_problem(game, others, adapter, finds_grid=checked.inference == "measured")
    problem = changed(problem, history=history)
    defaults = defaults_for(problem)
    defaults |= sized_for(problem.task, make_settings(defaults | settings, reserved), settings)
    checked = make_settings(defaults | settings, reserved)
    problem, checked = with_seats_modelled(problem, checked)
    check_own_parts(problem.task, checked)
    checked = fitted_to(problem, checked)
    config = validate(TrainingConfig, own | {"problem": problem, "settings": checked}, "")
    if config.env_runners > checked.worlds:
        raise InputError(f"env_runners: more than the {checked.worlds} worlds")
    packed(problem.code if config.env_runners else (), "env runners")
    if config.processes > 1:
        packed(problem.code, "other processes")
        require_module([getattr(checked, part) for part in checked.own_parts], "other processes")
    check_memory(problem, checked, processes=config.processes)
    return config


def resolve_problem(
    game: GameLike, others: Mapping[str, Any], options: dict[str, Any], finds_grid: bool = False
) -> Problem:
    """`others` gives agents their policies, and `options` are among ADAPTER_OPTIONS."""
    opener = open_with_grid if finds_grid else open_environment
    problem = with_networks(*opener(game, others, options))
    if problem.code:
        _try_policies(problem)
    return problem


def with_networks(source: EnvSource, beside: Path) -> Problem:
    if recipe := source.recipe:
        others = with_files_named(source, recipe.others)
        source = source.model_copy(update={"recipe": recipe.model_copy(update={"others": others})})
    given = {name: getattr(source, name) for name in EnvSource.model_fields}
    frozen = load_networks(source, source.policies, beside)
    samples = any(_is_model(policy, beside) for policy in source.sources.values())
    return Problem(**given, frozen=frozen, samples=samples)


def with_files_named(source: EnvSource, policies: Mapping[str, str]) -> dict[str, str]:
    """A model that only its own library can play is not copied, but named as code."""
    named = dict(policies)
    for name, given in policies.items() if source.recipe else ():
        policy, manner = given.removeprefix(GREEDY), GREEDY * given.startswith(GREEDY)
        path = Path(policy).expanduser()
        with _naming(name):
            if policy != "random" and (path / RLLIB_MARK).exists():
                from sonder.training.rllib_agents import module_folder, needs_rllib

                if needs_rllib(module := module_folder(path, name, source), name, source):
                    named[name] = f"{manner}{IN_FILE}{module.resolve()}"
            elif path.suffix == ".zip" and path.is_file():
                named[name] = f"{manner}{IN_FILE}{path.resolve()}"
    return named


@contextmanager
def _naming(agent: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"the policy of {agent!r}: {error}") from None


def load_networks(
    source: EnvSource, policies: Mapping[str, str], beside: Path
) -> dict[str, FrozenNetwork]:
    """A relative folder is looked for in `beside`, and then in the working folder."""
    networks: dict[str, FrozenNetwork] = {}
    for name, given in policies.items():
        policy, network = given.removeprefix(GREEDY), None
        with _naming(name):
            if is_model := _is_model(policy, beside):
                _check_model(policy, source, source.task.agents.index(name))
            elif not is_code(policy, beside) and policy not in ("random", *source.scripts):
                network = networks[name] = _load_folder(policy, name, source, beside)
            if policy != given and isinstance(network, FrozenModule):
                networks[name] = network.model_copy(update={"samples": False})
            elif policy != given and not is_model:
                raise InputError(
                    f"{GREEDY} is for a Stable-Baselines3 model or an RLlib checkpoint, not for "
                    f"{untagged(policy)}"
                )
    return networks


def _is_model(policy: str, beside: Path) -> bool:
    """Whether it is one that its own library plays."""
    if policy.startswith(IN_FILE):
        return True
    return is_code(policy, beside) and is_baselines_model(load_object(policy))


def _check_model(policy: str, source: EnvSource, seat: int) -> None:
    from sonder_policies.actors.baselines_models import check_model, load_model

    path = file_in(policy)
    if path is None or path.is_file():
        model, recipe = load_model(path) if path else load_object(policy), source.recipe
        spaces = recipe.spaces_at(seat) if recipe else (None, source.controls(seat).space)
        check_model(untagged(policy).removeprefix(IN_FILE), model, *spaces)


def _load_folder(policy: str, agent: str, source: EnvSource, beside: Path) -> FrozenNetwork:
    path = beside / Path(policy).expanduser()
    folder = path if path.is_dir() else Path(policy).expanduser()
    if source.scripts and not folder.exists():
        scripts = ", ".join(source.scripts)
        raise InputError(f"{folder}: no such folder; this game's scripts are {scripts}")
    if (folder / RLLIB_MARK).exists():
        from sonder.training.rllib_agents import load_module

        return load_module(folder, agent, source)
    return load_run(folder, source, source.task.agents.index(agent))


def load_run(path: Path, source: EnvSource, seat: int, seed: int | None = None) -> FrozenRun:
    """Of a team, it takes the policy of the agent of that seat's name, or else the only one."""
    run = StoredRun(path)
    home, settings = run.problem, run.settings_for(seed)
    if settings.own_learner:
        raise InputError(
            f"{path} acts through {settings.algorithm}; name a function that calls sonder.load"
        )
    player, name = None, source.task.agents[seat]
    if is_team(home.task):
        learners = {home.task.agents[each]: each for each in home.task.learners}
        if name not in learners and len(learners) > 1 and not shares_network(home.task, settings):
            raise InputError(
                f"{path} has a policy for each of {list(learners)}, and none for {name!r}; choose "
                "one with sonder.load(PATH, agent=NAME), and give that"
            )
        player = learners.get(name, home.task.learner)
    try:
        kinds = source.cells_for(seat, home, player)
    except InputError as error:
        raise InputError(f"{path} {error}") from None
    weights = safetensors.numpy.save(run.share(settings, ACTING if player is None else "learner."))
    frozen = FrozenRun(
        source=str(path),
        weights=weights,
        task=home.task,
        settings=settings,
        kinds=kinds,
        fields=home.fields_at(home.task.learner if player is None else player),
        seat=player,
    )
    if not frozen.fits(source.task):
        raise InputError(f"{path} does not fit {source.name}")
    return frozen


def _try_policies(problem: Problem) -> None:
    """A policy that returns nonsense is refused now, and not once Ray has started."""
    from sonder_policies.collection.collector import Collector

    try:
        at_random = dict.fromkeys(problem.task.learners, RandomActor())
        Collector(problem, np.arange(TRIAL_WORLDS), at_random).play(TRIAL_ROUNDS)
    except RunError as error:
        raise InputError(str(error)) from error.__cause__
