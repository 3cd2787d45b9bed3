"""Each independent agent as a frozen RLModule."""

from functools import cached_property
from typing import Any

import torch
from gymnasium import spaces
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.rl_module import RLModule, RLModuleSpec
from torch import nn

from sonder_envs.arrays import Array
from sonder_envs.rollout import Rollout
from sonder_envs.spec import EnvSpec, Grid
from sonder_envs.vector_env import Actor, Turn
from sonder_policies.actors.controls import NO_MEMORY
from sonder_policies.actors.frozen import make_actor
from sonder_policies.format_1 import alias_moved_modules
from sonder_policies.problem import Problem
from sonder_policies.rllib.scripted import TURN, scripted_specs

# A checkpoint names its module's class first, so this runs before its config is unpickled.
alias_moved_modules()


class PlayerModule(RLModule):
    """A frozen network, a user's function or chance. It acts on a batch's `turn`, a `Turn`.

    Its state is the network's weights. It is no torch module, so no Learner trains it.
    """

    @cached_property
    def player(self) -> Any:
        return self._make_player(self.model_config["worlds"])

    def start(self, worlds: int) -> Array:
        """Forgets its episodes, and returns its memory for that many new ones."""
        weights, self.player = self.get_state(), self._make_player(worlds)
        self.set_state(weights)
        return self.player.memory

    def _make_player(self, worlds: int) -> Actor:
        config: Any = self.model_config
        return make_actor(config["policy"], config["network"], config["task"], worlds)

    def _forward(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        return {Columns.ACTIONS: self.player.act(batch[TURN])}

    def get_state(self, *args: Any, **kwargs: Any) -> dict[str, Array]:
        return get_weights(self.player.network) if self.model_config["network"] else {}

    def set_state(self, state: dict[str, Array]) -> None:
        if state:
            set_weights(self.player.network, state)


class ModuleSeat:
    """The `Actor` that has a frozen module play its seat, in `worlds` new worlds."""

    def __init__(self, module: RLModule, worlds: int) -> None:
        self.module = module
        self.memory = module.start(worlds) if isinstance(module, PlayerModule) else NO_MEMORY
        self.watches = isinstance(module, PlayerModule) and getattr(module.player, "watches", False)

    def watch(self, round_: Rollout) -> None:
        self.module.player.watch(round_)

    def act(self, turn: Turn) -> Array:
        return self.module.forward_inference({TURN: turn})[Columns.ACTIONS]


# RLlib's own pair shares memory with the live weights, and rounds float64 to float32.
def get_weights(module: nn.Module) -> dict[str, Array]:
    return {name: value.numpy(force=True).copy() for name, value in module.state_dict().items()}


def set_weights(module: nn.Module, weights: dict[str, Array]) -> None:
    module.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})


def spaces_of(task: EnvSpec) -> tuple[spaces.Space, spaces.Space]:
    """Of observations as the networks take them, and of actions."""
    view = task.observation
    if isinstance(view, Grid):
        return spaces.MultiDiscrete(view.sizes), spaces.Discrete(task.actions)
    return spaces.Box(-torch.inf, torch.inf, (view.size,)), spaces.Discrete(task.actions)


def frozen_specs(problem: Problem, worlds: int) -> dict[str, RLModuleSpec]:
    """A module for each other agent, by its name."""
    observation_space, action_space = spaces_of(problem.task)
    specs = scripted_specs(problem.game) if len(problem.policies) < len(problem.task.frozen) else {}
    for name in problem.policies:
        specs[name] = RLModuleSpec(
            PlayerModule,
            observation_space=observation_space,
            action_space=action_space,
            model_config={
                "policy": problem.played(name),
                "network": problem.frozen.get(name),
                "task": problem.task,
                "worlds": worlds,
            },
        )
    return specs
