"""Finding and building the class behind a part's name, and checking a user's own."""

import inspect
import re
import sys
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from pydantic import PydanticUserError, TypeAdapter, create_model

from sonder_envs.errors import InputError, unknown
from sonder_envs.inputs import Settings, validate
from sonder_envs.plugins import is_reference, load_callable, load_object, raised
from sonder_envs.source import EnvSource
from sonder_envs.spec import EnvSpec, Grid
from sonder_policies.settings import FOR_VECTORS, PARTS, TrainingSettings

BASES = {
    "algorithm": "sonder_policies.learners.base:Learner",
    "imagination": "sonder_policies.imagination.base:Imagination",
    "inference": "sonder_policies.inference.base:Inference",
    "weighting": "sonder_policies.weighting:Weighting",
}
ACTOR = "sonder_policies.actors.base:LearnerActor"
TEAM = "sonder_policies.learners.team:Team"
REQUIRED = {
    "algorithm": ("observe", "update"),
    "imagination": ("imagine",),
    "inference": ("estimate",),
    "weighting": ("reward",),
}
TRIAL_SEEDS = (2, 3)
TRAINING_ONLY = re.compile(r"(learner(\.members\.\d+)?\.(target|surveyor)|selfish|foresight)\.")


def load_part(settings: TrainingSettings, part: str) -> Any:
    name = getattr(settings, part)
    return load_callable(PARTS[part].get(name, name))


def build_part(part: str, task: EnvSpec, settings: TrainingSettings, *arguments: Any) -> Any:
    built, own = load_part(settings, part), settings.part_settings.get(part, {})
    if own:
        # They are stored as JSON, which has no tuple, path or enum.
        checked = validate(_settings_of(built, part), own, part)
        own = {key: getattr(checked, key) for key in own}
    return built(task.acting if part == "algorithm" else task, settings, *arguments, **own)


def build_learner(task: EnvSpec, settings: TrainingSettings) -> Any:
    if is_team(task):
        return load_object(TEAM)(task, settings)
    return build_part("algorithm", task, settings)


def is_kept(name: str) -> bool:
    """Whether a finished run keeps the tensor of that name. The rest only training needs."""
    return not TRAINING_ONLY.match(name)


def uses_beta(settings: TrainingSettings) -> bool:
    return settings.weighting != "none" and load_part(settings, "weighting").uses_beta


def make_settings(values: Mapping[str, Any], reserved: Collection[str] = ()) -> TrainingSettings:
    """From what a user gave. A key may be a keyword-only parameter of one of their own parts,
    unless it is `reserved` for the caller."""
    known = TrainingSettings.model_fields
    extra = {key: value for key, value in values.items() if key not in known}
    settings = validate(TrainingSettings, {k: v for k, v in values.items() if k in known}, "")
    taken, own = dict(settings.part_settings), list[str]()
    for part in settings.own_parts:
        table = _settings_of(load_part(settings, part), part)
        if clashes := table.model_fields.keys() & {*known, *reserved}:
            raise InputError(
                f"{part}: its setting {min(clashes)!r} is one of Sonder's too; rename it"
            )
        own += table.model_fields
        given = taken.get(part, {}) | {k: v for k, v in extra.items() if k in table.model_fields}
        if checked := validate(table, given, part).model_dump(mode="json", exclude_unset=True):
            taken[part] = checked
    if strays := [key for key in extra if key not in own]:
        raise unknown("key", strays[0], [*known, *own])
    return settings.model_copy(update={"part_settings": taken})


def _settings_of(built: Any, part: str) -> type[Settings]:
    fields: dict[str, Any] = {}
    for name, each in inspect.signature(built).parameters.items():
        if each.kind is each.KEYWORD_ONLY and not name.startswith("_"):
            fields[name] = (
                _type_of(each, built),
                ... if each.default is each.empty else each.default,
            )
    return create_model(f"{part} settings", __base__=Settings, **fields)


def _type_of(parameter: inspect.Parameter, built: Any) -> Any:
    """Its annotation, if values can be checked against that, or else its default's type."""
    if (annotation := parameter.annotation) is not parameter.empty:
        with suppress(NameError, PydanticUserError):
            if isinstance(annotation, str):
                annotation = eval(annotation, vars(sys.modules[built.__module__]))
            TypeAdapter(annotation)
            return annotation
    default = parameter.default
    return type(default) if isinstance(default, bool | int | float | str) else Any


def defaults_for(source: EnvSource) -> dict[str, Any]:
    """The settings that stand where a user gives none: a game file's, and PPO for a team."""
    defaults = ({"algorithm": "ppo"} if is_team(source.task) else {}) | source.training
    try:
        validate(TrainingSettings, defaults, "")
    except InputError as error:
        raise InputError(f"{source.name}: training.{error}") from None
    if own := [key for key, value in defaults.items() if is_reference(str(value))]:
        raise InputError(f"{source.name}: training.{own[0]}: a game file's settings name no code")
    return defaults


def imagines(task: EnvSpec, settings: TrainingSettings) -> bool:
    return settings.imagination != "none" and not is_team(task)


def keeps_replay(task: EnvSpec, settings: TrainingSettings) -> bool:
    """An imagination's selfish Q is a DQN, whichever algorithm acts."""
    return settings.algorithm != "ppo" or imagines(task, settings)


def is_team(task: EnvSpec) -> bool:
    """Whether each learning seat trains on its own transitions, and imagines no views. That is so
    where several learn, or a view turns."""
    return bool(task.teammates) or task.view_turns


def shares_network(task: EnvSpec, settings: TrainingSettings) -> bool:
    return task.alike if settings.share_network is None else settings.share_network


def _check_team(source: EnvSource, settings: TrainingSettings) -> None:
    task, inferred = source.task, settings.inference == "measured"
    if settings.inference not in ("none", "measured", "true-rewards") or uses_beta(settings):
        raise InputError(
            f"the method {settings.method!r} imagines views for one learner, which must not have a "
            "facing; use perspective, reciprocal, selfish, shared, svo or inequity-aversion"
        )
    if inferred and settings.imagination not in ("search", FOR_VECTORS["search"]):
        raise InputError("imagination: it has no effect here, where no views are imagined")
    is_known = source.true_rewards(task.learner) is not None
    if inferred and settings.share_network and task.teammates and is_known and not task.alike:
        raise InputError(
            "share_network: these seats' rewards differ, and one network would let each read the "
            "others'"
        )


def fitted_to(source: EnvSource, settings: TrainingSettings) -> TrainingSettings:
    """The settings with the imagination that suits the observations."""
    task = source.task
    if settings.reciprocity and not (
        len(task.agents) == len(task.learners) == 2 and task.named_events
    ):
        raise InputError(
            "the method 'reciprocal' needs just two agents, which both learn and have events: a "
            'game\'s, or those of info["events"]'
        )
    if is_team(task):
        _check_team(source, settings)
    if keeps_replay(task, settings) and settings.replay < settings.worlds * settings.rollout:
        raise InputError(f"replay must hold a rollout, {settings.worlds * settings.rollout} rounds")
    if settings.imagination in ("swap", "swap-hide"):
        source.given_analogy(source.task.others[0])
    if isinstance(source.task.observation, Grid) or settings.imagination not in FOR_VECTORS:
        return settings
    return settings.model_copy(update={"imagination": FOR_VECTORS[settings.imagination]})


def _inherits(built: type, base: type, method: str) -> bool:
    return getattr(built, method) is getattr(base, method)


def check_own_parts(task: EnvSpec, settings: TrainingSettings) -> None:
    """Builds each once, so that a mistake shows before training and not after."""
    for part in settings.own_parts:
        name, built = getattr(settings, part), load_part(settings, part)
        base = load_object(BASES[part])
        if not (isinstance(built, type) and issubclass(built, base)):
            raise InputError(
                f"{part}: {name} must be a subclass of {BASES[part].replace(':', '.')}"
            )
        for method in REQUIRED[part] if getattr(built, "imagines", True) else ():
            if _inherits(built, base, method):
                raise InputError(f"{part}: {name} must give {method}")
        if part == "inference" and settings.rollout < 2 and _inherits(built, base, "evidence"):
            raise InputError(f"inference: {name} needs a rollout of 2 or more, for its transitions")
        seat = task.others[:1] if part == "imagination" else []
        # One seed needs no axis of its own, and so may use torch's layers as they are.
        for seeds in TRIAL_SEEDS if settings.seeds > 1 else (1,):
            try:
                trial = build_part(part, task, settings.model_copy(update={"seeds": seeds}), *seat)
                actor = trial.actor(seeds) if part == "algorithm" else None
            except Exception as error:
                raise InputError(f"{part}: {name} {raised(error)}") from error
            if part == "algorithm" and not isinstance(actor, load_object(ACTOR)):
                raise InputError(
                    f"algorithm: the actor of {name} must be a {ACTOR.replace(':', '.')}"
                )
            for key, tensor in getattr(trial, "state_dict", dict)().items():
                if seeds > 1 and tensor.shape[:1] != (seeds,):
                    raise InputError(
                        f"{part}: in {name}, {key} needs a first axis of settings.seeds, since "
                        "seeds share no weights; wrap a torch layer in "
                        "sonder_policies.layers.PerSeed"
                    )
