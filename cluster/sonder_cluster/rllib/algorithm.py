"""The RLlib Algorithm and its config."""

import math
import tempfile
import uuid
from os import PathLike
from typing import Any, Self

import numpy as np
import ray
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.core.rl_module.multi_rl_module import MultiRLModuleSpec
from ray.rllib.utils.metrics import ENV_RUNNER_RESULTS, NUM_ENV_STEPS_SAMPLED_LIFETIME
from ray.tune import PlacementGroupFactory

from sonder_cluster.rllib import options
from sonder_cluster.rllib.runner import ArrayEnvRunner, Position
from sonder_cluster.startup import start_ray
from sonder_cluster.waiting import starting_runners
from sonder_envs.arrays import Array
from sonder_envs.errors import InputError, RunError
from sonder_envs.games.game import Game, load_game
from sonder_envs.rollout import Rollout, merge_rollouts
from sonder_policies.agent import Agent, Report
from sonder_policies.problem import Problem
from sonder_policies.rllib.learner import EmoteLearner
from sonder_policies.rllib.modules import population_spec
from sonder_policies.settings import TrainingSettings

# An iteration ends after this long at the latest, which leaves room for checkpoints and Ctrl-C.
ITERATION_SECONDS = 1.0
# Requests fail, and use up a retry, all the while that a runner restarts. A runner that dies as
# it first makes its worlds would do so again, and gets none.
SAMPLE_RETRIES = 50
OWN_STATE = "emote"
FORMAT = 3


class EmoteConfig(AlgorithmConfig):
    """`EmoteConfig().emote("assistive-1", method="e-feature", seeds=3).build_algo()`"""

    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class=algo_class or Emote)
        self.format = FORMAT
        self.problem: Any = None
        self.settings: dict[str, Any] = {}
        self.stock_updates = False
        self.__dict__.update(dict.fromkeys(options.TRANSLATED))
        self.env_runner_cls = ArrayEnvRunner
        self.num_env_runners = 0
        # Runners have no connectors to merge, and get their weights with each request.
        self.merge_env_runner_states = self.broadcast_env_runner_states = False
        self._dont_auto_sync_env_runner_states = True
        # RLlib would only log an environment's failure to start; the first sample raises it.
        self.validate_env_runners_after_construction = False
        self.log_sys_usage = False

    def emote(
        self, game: Any = None, *, stock_updates: bool | None = None, **settings: Any
    ) -> Self:
        """`game` is a built-in name, a game file or a `Problem`; `settings` are the fields of
        `TrainingSettings`. With `stock_updates`, every minibatch goes through `Learner.update`,
        so that `grad_clip` and a subclass's `compute_loss_for_module` apply.

        Any of them may be a search space of Tune's.
        """
        if game is not None:
            self.problem = game
        if stock_updates is not None:
            self.stock_updates = stock_updates
        self.settings = self.settings | settings
        return self

    def __setattr__(self, key: str, value: Any) -> None:
        """Tune sets a trial's game here."""
        if key == "problem" and isinstance(value, str | PathLike | Game):
            value = Problem.of_game(load_game(value))
        super().__setattr__(key, value)

    def update_from_dict(self, config_dict: dict[str, Any]) -> Self:
        """Its `settings` are added to those that are there, as in `emote`."""
        if config_dict.get("multiagent"):  # RLlib would drop the keys that it does not know.
            raise options.refusal("multiagent", {"multiagent"})
        settings = self.settings | config_dict.get("settings", {})
        return super().update_from_dict(config_dict | {"settings": settings})

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return super().from_state(state["class"]._migrated(state))

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(self._migrated(state))

    @classmethod
    def _migrated(cls, state: dict[str, Any]) -> dict[str, Any]:
        """Format 1 ignored most of RLlib's settings, so a run of its goes on without them.
        Up to format 2, a config that named no method meant `analogy`."""
        if state.get("format", 1) < FORMAT:
            state = state | {"settings": {"method": "analogy"} | state["settings"]}
        if "format" in state:
            return state
        defaults = vars(cls())
        read = options.read_by_format_1(state) | (defaults.keys() - vars(EmoteConfig())) | {"class"}
        return defaults | {key: state[key] for key in read if key in state} | {"format": 1}

    @property
    def training_settings(self) -> TrainingSettings:
        """What it trains with: the settings of `emote`, and those that RLlib's stand for."""
        return options.training_settings(self)

    def validate(self) -> None:
        options.refuse_the_rest(self, EmoteConfig())
        if not isinstance(self.problem, Problem):
            raise InputError("EmoteConfig has no game; call .emote(GAME)")
        settings = self.training_settings
        if self.num_env_runners > (worlds := settings.worlds):
            raise InputError(f"{self.num_env_runners} env runners are more than {worlds} worlds")
        if self.stock_updates and settings.device not in ("auto", "cpu"):
            raise InputError("stock_updates trains with the CPU's kernels; leave device out")
        for own, base in (self.env_runner_cls, ArrayEnvRunner), (self.learner_class, EmoteLearner):
            if not issubclass(own, base):
                raise InputError(f"{own.__name__} must be a subclass of {base.__name__}")
        super().validate()

    def get_evaluation_config_object(self) -> Self | None:
        """RLlib's changes how runners sample, which would change the training settings."""
        config = super().get_evaluation_config_object()
        if config is not None:
            vars(config).update(dict.fromkeys(options.TRANSLATED), batch_mode=self.batch_mode)
            config.settings = self.training_settings.model_dump()
        return config

    def get_default_learner_class(self) -> type[EmoteLearner]:
        return EmoteLearner

    def get_default_rl_module_spec(self) -> MultiRLModuleSpec:
        return self.get_multi_rl_module_spec()

    def get_multi_rl_module_spec(
        self, *, inference_only: bool = False, **kwargs: Any
    ) -> MultiRLModuleSpec:
        return population_spec(self.problem, self.training_settings, inference_only)


class Emote(Algorithm):
    """Trains a population of seeds by any of the methods. `train()` runs up to the next report.

    Its result has `rounds`, `done`, and the report's means over seeds by their TensorBoard names.
    """

    @classmethod
    def get_default_config(cls) -> EmoteConfig:
        return EmoteConfig()

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> PlacementGroupFactory:
        """A Tune trial that names the GPU reserves one."""
        usual = super().default_resource_request(config)
        main, *others = usual.bundles
        settings = cls.get_default_config().update_from_dict(config).training_settings
        if settings.device.startswith("cuda"):
            return PlacementGroupFactory([{"GPU": 1} | main, *others], usual.strategy)
        return usual

    def __init__(self, config: Any = None, *args: Any, **kwargs: Any) -> None:
        if isinstance(config, EmoteConfig):
            config.validate()  # RLlib checks a copy, from which it drops any value of -1.
        start_ray()  # Or RLlib would start one with Ray's defaults.
        super().__init__(config, *args, **kwargs)

    def setup(self, config: EmoteConfig) -> None:
        with starting_runners(self.config.num_env_runners, self.config.num_cpus_per_env_runner):
            super().setup(config)
        self.learner: EmoteLearner = self.learner_group._learner
        self._acting = list(self.env_runner.module.keys())
        # The local runner acts with the Learner's own modules, so no weights are copied.
        self.env_runner.module = self.learner.module
        self.reports: list[Report] = []
        self.remote_runners = self.env_runner_group.foreach_env_runner(
            lambda _: ray.get_runtime_context().current_actor, local_env_runner=False
        )
        if len(self.remote_runners) < self.config.num_env_runners:
            raise RunError("an env runner failed to start; Ray's log has the cause")
        self._positions: list[Position | None] = [None] * len(self.remote_runners)

    @property
    def agent(self) -> Agent:
        return self.learner.agent

    def training_step(self) -> None:
        # In Tune an iteration is a whole report, so that a scheduler compares like with like.
        agent, before = self.agent, self.agent.clock.rounds
        self.reports += agent.train(self._sample, math.inf if self._storage else ITERATION_SECONDS)
        self.metrics.log_value(
            (ENV_RUNNER_RESULTS, NUM_ENV_STEPS_SAMPLED_LIFETIME),
            (agent.clock.rounds - before) * agent.settings.seeds,
            reduce="lifetime_sum",
        )

    def step(self) -> dict[str, Any]:
        results = super().step()
        figures = self.reports[-1][1] if self.reports else {}
        # Tune ends a search whose metric is missing, and at first no episode has ended.
        outcomes = [f"episodes/{name}" for name in self.agent.model.task.outcomes]
        return (
            results
            | dict.fromkeys(outcomes if self._storage else (), math.nan)
            | mean_over_seeds(figures)
            | {
                "rounds": self.agent.clock.rounds,
                "done": self.agent.clock.finished,
            }
        )

    def _sample(self) -> Rollout:
        rounds_done = self.agent.clock.rounds
        if not self.remote_runners:
            return self.env_runner.sample(rounds_done=rounds_done)
        weights = ray.put(self.learner.module.get_state(self._acting))
        requests = [
            runner.sample_from.options(
                max_task_retries=0 if position is None else SAMPLE_RETRIES
            ).remote(position, weights, rounds_done)
            for runner, position in zip(self.remote_runners, self._positions, strict=True)
        ]
        try:
            rollouts, positions = zip(*ray.get(requests), strict=True)
        except ray.exceptions.RayTaskError as error:
            raise error.cause from error
        except ray.exceptions.RayActorError as error:
            raise RunError(f"an env runner keeps dying: {error}") from None
        self._positions = list(positions)
        return merge_rollouts(rollouts, self.agent.settings.seeds)

    def get_state(
        self, components: Any = None, *, not_components: Any = None, **kwargs: Any
    ) -> dict[str, Any]:
        """All that an exact resume needs: RLlib's own leaves out replays and remote runners."""
        state = super().get_state(components, not_components=not_components, **kwargs)
        if self._check_component(OWN_STATE, components, not_components):
            state[OWN_STATE] = {"reports": list(self.reports), "positions": list(self._positions)}
        return state

    def set_state(self, state: dict[str, Any]) -> None:
        if own := state.get(OWN_STATE):
            if (count := len(own["positions"])) != len(self._positions):
                raise InputError(f"this checkpoint needs its {count} remote env runners")
            self.reports, self._positions = list(own["reports"]), list(own["positions"])
        super().set_state(state)

    def get_collectors(self) -> list[dict[str, Any] | None]:
        """The state of the local collector, or else of each remote runner's, once it has one."""
        if not self.remote_runners:
            return [self.env_runner.collector.get_state()]
        return [position and position.state for position in self._positions]

    def set_collectors(self, states: list[dict[str, Any] | None]) -> None:
        if len(states) != max(1, len(self.remote_runners)):
            raise InputError(f"this checkpoint needs its {len(states)} env runners")
        if self.remote_runners:
            self._positions = [
                Position(uuid.uuid4().hex, each) if each else None for each in states
            ]
        else:
            self.env_runner.collector.set_state(states[0])

    def _setup_logdir(self) -> None:
        """Outside Tune, RLlib would leave an empty folder under ~/ray_results for each run."""
        if self._storage:
            super()._setup_logdir()
        else:
            self._logdir = tempfile.gettempdir()


def mean_over_seeds(figures: dict[str, Array]) -> dict[str, float]:
    return {tag: float(np.nanmean(values)) for tag, values in figures.items()}
