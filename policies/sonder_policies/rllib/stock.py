"""The model of the others within the Learner of one of RLlib's own algorithms."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from ray.rllib.core import COMPONENT_RL_MODULE
from ray.rllib.core.learner.learner import Learner as RLlibLearner

from sonder_envs.arrays import Array
from sonder_envs.errors import InputError
from sonder_envs.plugins import name_of
from sonder_envs.rollout import Steps
from sonder_envs.watching.recorders import Watch
from sonder_policies.agent import Agent
from sonder_policies.clock import Clock
from sonder_policies.emote.model import build_model
from sonder_policies.interfaces import Metrics
from sonder_policies.learners.base import Learner
from sonder_policies.problem import Problem
from sonder_policies.registry import make_settings
from sonder_policies.rllib.considerate import ConsiderateRewards
from sonder_policies.rllib.modules import DQNModule, EmoteModule, PartModule
from sonder_policies.rllib.players import spaces_of
from sonder_policies.settings import PARTS, TrainingSettings

PLAN = "emote_plan"
"""The key of the `Plan` in `learner_config_dict`."""
STATE = "emote"
# By the model's child: its module id, which keeps clear of a user's own, and its class.
MODULES = {
    "selfish": ("emote_selfish", DQNModule),
    "emote": ("emote", EmoteModule),
    "inference": ("emote_inference", PartModule),
    "foresight": ("emote_foresight", PartModule),
}
# The settings of Sonder's own acting learner, and what has their job in RLlib.
IN_RLLIB = {
    "algorithm": "the config's class",
    "considerate_discount": "gamma",
    "episodes": "evaluation_duration",
    "explore": "epsilon",
    "final_epsilon": "epsilon",
    "memory": "use_lstm",
    "seeds": "a run for each seed",
    "steps": "n_step",
    "worlds": "num_envs_per_env_runner",
}
# The largest `rounds` keeps the learning rates level, for a run of unknown length.
DEFAULTS = {"method": "analogy", "rounds": 10**12, "rollout": 1024, "search_every": 16_384}


class Plan(NamedTuple):
    watch: Watch
    settings: TrainingSettings
    replays: bool
    """Whether the algorithm learns from a replay, so that steps are paid as they enter it."""


class Bystander(Learner):
    """Stands in the `Agent` for RLlib's policy, which RLlib trains."""

    def observe(self, steps: Steps, reward: Array, discount: float) -> None:
        pass

    def update(self, clock: Clock) -> Metrics:
        return {}


def stock_settings(given: Mapping[str, Any], seed: int | None) -> TrainingSettings:
    """`seed` is the RLlib config's. A user's own part may be given as a class."""
    if strays := sorted(given.keys() & IN_RLLIB.keys()):
        raise InputError(f"{strays[0]} has no effect here; in RLlib, use {IN_RLLIB[strays[0]]}")
    parts = {part: name_of(given[part]) for part in PARTS if callable(given.get(part))}
    fixed = {"algorithm": name_of(Bystander), "worlds": 1}
    settings = make_settings({**DEFAULTS, "seed": seed or 0, **given, **parts, **fixed})
    if settings.inference == "measured" or "seat_rounds" in given:
        raise InputError(
            "to measure an agent, Sonder plays its seat, and here RLlib steps the environment; use "
            "`analogy`, or wrap the environment with sonder.considerate and a `perspective` run"
        )
    return settings


class ModelsOthers(RLlibLearner):
    """Goes in front of a Learner class. It adds learner-only modules, which the connector trains
    with optimizers of their own, so the algorithm's losses and optimizers stay as they are."""

    def build(self) -> None:
        if self._is_built:
            return
        super().build()
        watch, settings, replays = self.config.learner_config_dict[PLAN]
        problem = Problem(**watch.source.model_dump())
        model = build_model(problem, settings)
        observation_space, action_space = spaces_of(problem.task)
        for name, (module_id, module_class) in MODULES.items():
            if (part := getattr(model, name)) is not None:
                module = module_class(
                    part=part,
                    observation_space=observation_space,
                    action_space=action_space,
                    learner_only=True,
                    model_config={"problem": problem, "settings": settings, "part": name},
                )
                self.module.add_module(module_id, module)
        self.emote = ConsiderateRewards(Agent(model), watch)
        if not replays:
            # First, so that the user's connectors and the advantages see the considerate reward.
            self._learner_connector.prepend(self.emote)

    def get_state(
        self, components: Any = None, *, not_components: Any = None, **kwargs: Any
    ) -> dict[str, Any]:
        state = super().get_state(components, not_components=not_components, **kwargs)
        if kwargs.get("inference_only"):
            for module_id, _ in MODULES.values():
                state.get(COMPONENT_RL_MODULE, {}).pop(module_id, None)
        elif self._check_component(STATE, components, not_components):
            state[STATE] = self.emote.get_state()
        return state

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        if STATE in state:
            self.emote.set_state(state[STATE])
