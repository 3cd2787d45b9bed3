"""What becomes of each of RLlib's own settings: it sets one of Sonder's, it works as in any
Algorithm, or it is refused."""

from collections.abc import Collection, Iterator
from typing import Any

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.utils import force_list

from sonder_cluster.ray_patches import may_use_gpu
from sonder_envs.errors import InputError, unknown
from sonder_envs.spec import EnvSpec
from sonder_policies.problem import Problem
from sonder_policies.registry import build_part, defaults_for, make_settings
from sonder_policies.settings import TrainingSettings

# Each is None until it is given. `gamma` may set another discount: see `_acting_discount`.
TRANSLATED = {
    "lr": "learning_rate",
    "gamma": "discount",
    "seed": "seed",
    "train_batch_size": "batch",
    "_train_batch_size_per_learner": "batch",
    "minibatch_size": "batch",
    "rollout_fragment_length": "rollout",
    "num_envs_per_env_runner": "worlds",
}
HOOKS = (
    "on_algorithm_init",
    "on_train_result",
    "on_checkpoint_loaded",
    "on_evaluate_start",
    "on_evaluate_end",
)
STOCK_UPDATES = ("grad_clip", "grad_clip_by", "log_gradients", "_learner_class")
EVALUATION = ("evaluation_interval", "evaluation_duration", "evaluation_duration_unit")
EFFECTIVE = {
    *("problem", "settings", "stock_updates", "format"),
    *("num_env_runners", "num_cpus_per_env_runner", "custom_resources_per_env_runner"),
    *("env_runner_cls", "restart_failed_env_runners", "max_num_env_runner_restarts"),
    *("num_cpus_for_main_process", "custom_resources_for_main_process", "placement_strategy"),
    *("log_level", "log_sys_usage", "stats_cls_lookup", "min_time_s_per_iteration"),
    *("callbacks_class", *(f"callbacks_{hook}" for hook in HOOKS)),
    *("custom_evaluation_function", *EVALUATION, *STOCK_UPDATES, "learner_config_dict"),
    # RLlib writes these itself.
    *("algo_class", "_is_frozen", "in_evaluation", "simple_optimizer", "worker_index"),
}
# By a word in the setting's name. The first that fits is given.
ADVICE = {
    ("num_epochs", "shuffle_batch"): "minibatches come from a replay; set .emote(replays=...)",
    ("gpu", "num_learners"): "EMOTE has one local learner; for a GPU, call .emote(device='cuda')",
    ("model", "rl_module"): "set .emote(hidden=...), or name a learner in .emote(algorithm=...)",
    ("evaluation",): "evaluation is a custom_evaluation_function's, with the local runner",
    ("explor",): "set .emote(explore=..., final_epsilon=...)",
    ("connector", "filter", "callbacks_", "clip_rewards"): (
        "the runner gives arrays, not episodes; wrap the environment, or set .emote(weighting=...)"
    ),
    (
        "polic",
        "per_module",
        "multiagent",
    ): ".emote(GAME) gives each other agent's policy",
    ("env_config", "_space"): "give .emote() the game or the Problem",
    ("optimizer", "lr_"): "the optimizer is Adam, whose `lr` falls in a straight line to 0",
}


def training_settings(config: Any) -> TrainingSettings:
    """Those of `.emote(...)`, with RLlib's under Sonder's names.

    In a trial or a task that has reserved no GPU, the device `auto` is the CPU.
    """
    values = dict(config.settings)
    given_as = {key: f".emote({key}={value!r})" for key, value in values.items()}
    for name, key, value in _translations(config):
        if values.setdefault(key, value) != value:
            raise InputError(f"{name} conflicts with {given_as[key]}; give one of them")
        given_as.setdefault(key, name)
    try:
        settings = make_settings(_defaults(config) | values)
    except InputError as error:
        key = str(error).partition(":")[0]
        if key in given_as and key not in config.settings:
            raise InputError(f"{given_as[key]} sets {error}") from None
        raise
    if settings.device == "auto" and not may_use_gpu():
        return settings.model_copy(update={"device": "cpu"})
    return settings


def _defaults(config: Any) -> dict[str, Any]:
    own = defaults_for(config.problem) if isinstance(config.problem, Problem) else {}
    return own | ({"device": "cpu"} if config.stock_updates else {})


def _translations(config: Any) -> Iterator[tuple[str, str, Any]]:
    """Each as the user gave it, and Sonder's key and value for it."""
    for attribute, key in TRANSLATED.items():
        value = getattr(config, attribute)
        if value is None or (key, value) == ("rollout", "auto"):
            continue
        name = f"{attribute.lstrip('_')}={value!r}"
        if isinstance(value, list):
            raise InputError(f"{name}: EMOTE takes one number for {key}, and no schedule")
        if attribute == "gamma":
            key = _acting_discount(
                config.problem.task, make_settings(_defaults(config) | config.settings)
            )
        elif attribute == "num_envs_per_env_runner":
            value *= max(1, config.num_env_runners)
        yield name, key, value


def _acting_discount(task: EnvSpec, settings: TrainingSettings) -> str:
    """The setting that the weighting takes its discount from. It may be a user's own."""
    if settings.weighting == "none":
        return "discount"
    marks = {"discount": 0.123, "considerate_discount": 0.456}
    found = build_part("weighting", task, settings.model_copy(update=marks)).discount
    for key, mark in marks.items():
        if found == mark:
            return key
    raise InputError(f"gamma has no effect: the weighting {settings.weighting} sets the discount")


def refuse_the_rest(config: AlgorithmConfig, defaults: AlgorithmConfig) -> None:
    """Raises for any setting that differs from `defaults`, and that nothing would read."""
    given, usual, declared = config.get_state(), defaults.get_state(), vars(type(config)())
    # Tune's keys have two underscores, and a subclass reads those that it adds.
    changed = [
        key
        for key, value in given.items()
        if not key.startswith("__") and key != "class"
        if key not in declared or (key in vars(defaults) and _differs(value, usual.get(key)))
    ]
    for key in changed:
        if key in TrainingSettings.model_fields and key not in declared:
            raise InputError(f"{key} is a setting of Sonder's; give it as .emote({key}=...)")
        if key not in EFFECTIVE and key not in TRANSLATED:
            raise refusal(key, declared)
        if key in STOCK_UPDATES and not given["stock_updates"]:
            raise InputError(f"{key.lstrip('_')} needs .emote(stock_updates=True)")
        if key in EVALUATION and not config.custom_evaluation_function:
            raise InputError("RLlib's evaluation needs episodes; set custom_evaluation_function")
    if config.learner_config_dict and "_learner_class" not in changed:
        raise InputError("learner_config_dict is for a learner_class of your own")
    for callback in force_list(config.callbacks_class) if given["format"] > 1 else ():
        _refuse_idle_hooks(callback)


def read_by_format_1(state: dict[str, Any]) -> set[str]:
    """The settings in a config of that format that had an effect."""
    needs = {
        "stock_updates": STOCK_UPDATES,
        "custom_evaluation_function": EVALUATION,
        "_learner_class": ("learner_config_dict",),
    }
    return EFFECTIVE.difference(*(keys for need, keys in needs.items() if not state[need]))


def _differs(value: Any, usual: Any) -> bool:
    return value is not usual and value != usual


def refusal(key: str, declared: Collection[str]) -> InputError:
    if key not in declared:
        usable = [each.lstrip("_") for each in (*TRANSLATED, *sorted(EFFECTIVE))]
        names = [*usable, *TrainingSettings.model_fields, *declared]
        return InputError(str(unknown("setting", key, names)).partition("; choose")[0])
    fitting = (advice for words, advice in ADVICE.items() if any(word in key for word in words))
    advice = ADVICE["env_config", "_space"] if key == "env" else next(fitting, "leave it out")
    return InputError(f"RLlib's {key.strip('_')} has no effect on EMOTE: {advice}")


def _refuse_idle_hooks(callback: Any) -> None:
    for hook, stock in vars(RLlibCallback).items():
        is_idle = hook.startswith("on_") and hook not in HOOKS
        if is_idle and getattr(callback, hook, stock) is not stock:
            raise InputError(f"EMOTE never calls {hook}; it calls {', '.join(HOOKS)}")
