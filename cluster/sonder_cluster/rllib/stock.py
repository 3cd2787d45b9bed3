"""`add_emote`: EMOTE within a user's config for RLlib's own PPO or DQN."""

import atexit
import weakref
from collections.abc import Callable
from contextlib import closing
from functools import cache, partial
from typing import Any, TypeVar

import ray
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.env.env_context import EnvContext
from ray.rllib.env.multi_agent_episode import MultiAgentEpisode
from ray.rllib.utils import force_list
from ray.tune.search.variant_generator import parse_spec_vars

from sonder_cluster.startup import start_ray
from sonder_envs.errors import InputError, unknown
from sonder_envs.rllib import agents_of, recorded, watch_for
from sonder_policies.registry import check_own_parts, fitted_to, uses_beta
from sonder_policies.rllib.stock import MODULES, PLAN, ModelsOthers, Plan, stock_settings

Config = TypeVar("Config", bound=AlgorithmConfig)
OPTIONS = "emote"
GRID_OPTIONS = ("fixed_symbols", "moves")
SINGLE_AGENT_REPLAYS = ("EpisodeReplayBuffer", "PrioritizedEpisodeReplayBuffer")


def add_emote(config: Config, *, learner: str | None = None, **settings: Any) -> Config:
    """Makes a multi-agent PPO or DQN config model the frozen agents while it trains, and learn
    from the considerate reward. It changes `config`, and returns it.

    `learner` is by default the one agent whose policy trains. `settings` are `method` and the
    other training settings of the model.
    """
    if not isinstance(config, PPOConfig | DQNConfig):
        raise InputError(f"add_emote takes a PPOConfig or a DQNConfig, not {type(config).__name__}")
    options = {"learner": learner, **settings}
    # Each trial of a Tune search is checked as it starts.
    _, *searched = parse_spec_vars({"own": options, "env": config.env_config, "seed": config.seed})
    if not any(searched):
        _plan(config, options)
    config.learner_config_dict = config.learner_config_dict | {OPTIONS: options}
    config.algo_class = _mixed(WithEmote, config.algo_class)
    config.callbacks(on_algorithm_init=_first(_require_emote, config.callbacks_on_algorithm_init))
    return config


class WithEmote(Algorithm):
    """Goes in front of an Algorithm class. It completes the config only as it is built, so that
    what a user or Tune sets after `add_emote` counts."""

    config: AlgorithmConfig

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        start_ray()  # Or RLlib would start one with Ray's defaults.
        super().__init__(*args, **kwargs)

    def setup(self, config: AlgorithmConfig) -> None:
        config = self.config = self.config.copy(copy_frozen=False)
        plan = _plan(config, config.learner_config_dict[OPTIONS])
        config.algo_class = type(self)
        config.learner_config_dict = config.learner_config_dict | {PLAN: plan}
        config.learners(learner_class=_mixed(ModelsOthers, config.learner_class))
        # Where seats take turns, a shorter one leaves an LSTM without its state from before a cut.
        two_rounds = 2 * len(plan.watch.source.task.agents)
        config.episode_lookback_horizon = max(config.episode_lookback_horizon, two_rounds)
        on_created = _first(_record_rounds, config.callbacks_on_environment_created)
        config.callbacks(on_environment_created=on_created).freeze()
        super().setup(config)
        atexit.register(_shut_down, weakref.ref(self.learner_group))
        if plan.replays:
            # A sampled step has lost its infos, and its n rewards are already one sum.
            replay = self.local_replay_buffer
            replay.add = partial(self._add_to_replay, replay.add)

    def step(self) -> dict[str, Any]:
        return super().step() | self._on_learner(lambda learner: learner.emote.report())

    def _add_to_replay(self, add: Callable[..., None], episodes: Any, **options: Any) -> None:
        add(self._on_learner(partial(_paid, list(force_list(episodes)))), **options)

    def _on_learner(self, function: Callable[[Any], Any]) -> Any:
        (result,) = self.learner_group.foreach_learner(function)
        if not result.ok:
            raise result.get()
        return result.get()


def _shut_down(learners: weakref.ref[Any]) -> None:
    """A remote learner that outlived our Ray would start another, with Ray's defaults, to stop."""
    if (group := learners()) is not None and ray.is_initialized():
        group.__del__()


def _paid(episodes: list[Any], learner: ModelsOthers) -> list[Any]:
    learner.emote(batch={}, episodes=episodes)
    return episodes


def _record_rounds(*, env_runner: Any, env: Any, **kwargs: Any) -> None:
    if not env_runner.config.in_evaluation:
        watch = env_runner.config.learner_config_dict[PLAN].watch
        env.envs[:] = [recorded(each, watch) for each in env.envs]


def _require_emote(*, algorithm: Algorithm, **kwargs: Any) -> None:
    if not isinstance(algorithm, WithEmote):
        raise InputError(
            f"plain {type(algorithm).__name__} would train without EMOTE; call "
            "config.build_algo(), or give Tune config.algo_class"
        )


def _first(callback: Callable[..., None], others: Any) -> list[Callable[..., None]]:
    return [callback, *(each for each in force_list(others) if each is not callback)]


@cache
def _mixed(front: type, base: type) -> type:
    if issubclass(base, front):
        return base
    return type(f"Emote{base.__name__}", (front, base), {"__module__": __name__})


def _plan(config: AlgorithmConfig, options: dict[str, Any]) -> Plan:
    _require_supported(config)
    given = dict(options)
    learner, grid = given.pop("learner"), {k: given.pop(k) for k in GRID_OPTIONS if k in given}
    settings = stock_settings(given, config.seed)
    _, create = Algorithm._get_env_id_and_creator(config.env, config)

    def build() -> Any:
        return create(EnvContext(config.env_config, 0, num_workers=config.num_env_runners))

    with closing(build()) as env:
        learner = _only_learner(config, agents_of(env), learner)
    wanted = {"looks_ahead": uses_beta(settings)}
    wanted["shows_rewards"] = settings.inference == "true-rewards"
    watch = watch_for(build, learner, grid, **wanted)
    check_own_parts(watch.source.task, fitted_to(watch.source, settings))
    return Plan(watch, settings, isinstance(config, DQNConfig))


def _require_supported(config: AlgorithmConfig) -> None:
    if config.env is None or not config.is_multi_agent:
        raise InputError(
            "EMOTE watches the other agents, so it needs a multi-agent config; call "
            ".environment() and .multi_agent() before add_emote"
        )
    if not (config.enable_rl_module_and_learner and config.enable_env_runner_and_connector_v2):
        raise InputError("EMOTE needs RLlib's new API stack, which is the default")
    if config.num_learners > 1:
        raise InputError(
            f"num_learners is {config.num_learners}, and each would learn a model of its own; "
            "use 0 or 1"
        )
    kind = config.replay_buffer_config["type"] if isinstance(config, DQNConfig) else None
    if (name := getattr(kind, "__name__", kind)) in SINGLE_AGENT_REPLAYS:
        raise InputError(
            f"{name} holds one agent's episodes; in replay_buffer_config, set type to "
            f"'MultiAgent{name}'"
        )
    if config.is_offline:
        raise InputError("EMOTE watches the others in the environment, and cannot train offline")
    if taken := sorted({*config.policies} & {module_id for module_id, _ in MODULES.values()}):
        raise InputError(f"the module id {taken[0]!r} is EMOTE's; rename that policy")


def _only_learner(config: AlgorithmConfig, agents: list[str], named: str | None) -> str:
    def trains(agent: str) -> bool:
        module_id = config.policy_mapping_fn(agent, MultiAgentEpisode())
        chosen = config.policies_to_train
        return (
            chosen(module_id, None) if callable(chosen) else chosen is None or module_id in chosen
        )

    if named is not None and named not in agents:
        raise unknown("agent", named, agents)
    trained = list(filter(trains, agents))
    if len(trained) != 1 or named not in (None, *trained):
        raise InputError(
            f"EMOTE has one learner beside frozen agents, but those that train are {trained}; "
            f"give {repr(named) if named else 'the learner'} a policy of its own, alone in "
            "policies_to_train"
        )
    return trained[0]
