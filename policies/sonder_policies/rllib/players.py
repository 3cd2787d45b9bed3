"""Each independent agent as a frozen RLModule."""

from functools import cached_property
from typing import Any

import torch
from gymnasium import spaces
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.rl_module import RLModule, RLModuleSpec

from sonder_envs.spec import EnvSpec, Grid
from sonder_envs.vector_env import Actor
from sonder_policies.actors.frozen import make_actor
from sonder_policies.problem import Problem
from sonder_policies.rllib.scripted import scripted_specs

TURN = "turn"


class PlayerModule(RLModule):
    """A frozen network, a user's function or chance. It acts on a batch's `turn`, a `Turn`."""

    @cached_property
    def player(self) -> Actor:
        return make_actor(
            *(self.model_config[key] for key in ("policy", "network", "task", "worlds"))
        )

    def _forward(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        with torch.no_grad():
            return {Columns.ACTIONS: torch.from_numpy(self.player.act(batch[TURN])).long()}


def spaces_of(task: EnvSpec) -> tuple[spaces.Space, spaces.Space]:
    """Of observations as the networks take them, and of actions."""
    view = task.observation
    if isinstance(view, Grid):
        return spaces.MultiDiscrete(view.sizes), spaces.Discrete(task.actions)
    return spaces.Box(-torch.inf, torch.inf, (view.size,)), spaces.Discrete(task.actions)


def frozen_specs(problem: Problem, worlds: int) -> dict[str, RLModuleSpec]:
    """A module for each other agent, by its name."""
    observation_space, action_space = spaces_of(problem.task)
    specs = scripted_specs(problem.game) if len(problem.policies) < len(problem.task.others) else {}
    for name, policy in problem.policies.items():
        specs[name] = RLModuleSpec(
            PlayerModule,
            observation_space=observation_space,
            action_space=action_space,
            model_config={
                "policy": policy,
                "network": problem.frozen.get(name),
                "task": problem.task,
                "worlds": worlds,
            },
        )
    return specs
