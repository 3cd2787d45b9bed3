"""The model as RLModules. Every tensor in a batch has a leading axis of seeds."""

from collections.abc import Mapping
from typing import Any, Self
from urllib.parse import quote

import numpy as np
import torch
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.multi_rl_module import MultiRLModule, MultiRLModuleSpec
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.core.rl_module.torch import TorchRLModule
from torch import Tensor

from sonder_envs.arrays import Array
from sonder_envs.errors import InputError
from sonder_envs.rollout import entry_type
from sonder_envs.spec import Grid
from sonder_policies.data.batches import Batch, Losses
from sonder_policies.emote.model import build_model, needs_dynamics
from sonder_policies.equations import among_legal
from sonder_policies.problem import Problem
from sonder_policies.registry import imagines
from sonder_policies.rllib.players import frozen_specs, get_weights, set_weights, spaces_of
from sonder_policies.settings import TrainingSettings

LEARNER, SELFISH, EMOTE, INFERENCE = "learner", "selfish", "emote", "inference"
FORESIGHT = "foresight"
FROZEN = "frozen_"
Q_VALUES = "q_values"
IMAGINED = "imagined"
ACTION_MASK = "action_mask"
MEMORY, STARTED = "memory", "started"


class PartModule(TorchRLModule):
    """One child of a `Model`, as `part`. `forward_train` returns its losses.

    A `PopulationModule` hands it that child. Loaded by itself, it builds its own.
    """

    def __init__(self, *, part: Any = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        config = self.model_config
        if part is None:
            part = getattr(build_model(config["problem"], config["settings"]), config["part"])
        self.part = part

    def train(self, mode: bool = True) -> Self:
        """Parts set their own mode. RLlib would leave them training, where a status is soft."""
        return self

    def _forward_train(self, batch: Batch, **kwargs: Any) -> Losses:
        return self.part.losses(batch)

    def get_state(self, *args: Any, **kwargs: Any) -> dict[str, Array]:
        return get_weights(self)

    def set_state(self, state: dict[str, Array]) -> None:
        set_weights(self, state)


class DQNModule(PartModule):
    """A learner's Q-values and actions, from views [seeds, rows, entries] and their masks.

    The acting one plays as its actor does. Its state is that actor's memory, for each row; in a
    batch without one, it takes the best legal action.
    """

    def get_initial_state(self) -> dict[str, Tensor]:
        memory = self.part.actor(self.part.settings.seeds).memory
        if self.model_config["part"] != LEARNER or not memory.size:
            return {}
        return {MEMORY: torch.tensor(memory[0]), STARTED: torch.tensor(False)}

    def _forward(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        views, legal = self._read(batch)
        rows, state = views.shape[:-1], batch.get(Columns.STATE_IN)
        q = self.part.online(views.reshape(self.part.settings.seeds, -1, views.shape[-1]))
        out: dict[str, Any] = {Q_VALUES: q.reshape(legal.shape)}
        if self.model_config["part"] != LEARNER or (self.is_stateful() and not state):
            return out | {Columns.ACTIONS: among_legal(out[Q_VALUES], legal).argmax(-1)}
        actor, first = self.part.actor(count := rows.numel()), np.ones(count, bool)
        if state:
            memory, started = _for_each_row(state, rows)
            actor.memory[:] = memory.numpy(force=True).reshape(actor.memory.shape)
            first = started.numpy(force=True).ravel() == 0
        flat = (each.reshape(count, -1).contiguous().numpy() for each in (views, legal))
        actions = actor.choose(*flat, np.arange(count), first)
        if state:
            out[Columns.STATE_OUT] = {
                MEMORY: torch.tensor(actor.memory).reshape(memory.shape),
                STARTED: torch.ones(started.shape, dtype=torch.bool),
            }
        return out | {Columns.ACTIONS: torch.tensor(actions).long().reshape(rows)}

    def _read(self, batch: Mapping[str, Any]) -> tuple[Tensor, Tensor]:
        """The views and their masks. The kernels trust every shape and entry."""
        given, task, seeds = batch[Columns.OBS], self.part.task, self.part.settings.seeds
        if isinstance(given, Mapping):
            batch, given = {**batch, **given}, given["observation"]
        views, view = torch.as_tensor(given), task.observation
        shaped = views.shape[-1:] == (view.entries,) and (seeds == 1 or len(views) == seeds)
        if not shaped or (seeds > 1 and views.dim() < 2):
            wanted = f"[{seeds} seeds, rows, {view.entries} entries]"
            raise InputError(f"obs is shaped {list(views.shape)}, not {wanted}")
        is_grid = isinstance(view, Grid)
        if is_grid and not ((views >= 0) & (views < torch.tensor(view.sizes))).all():
            raise InputError("obs has entries outside the observation space")
        legal = torch.as_tensor(batch.get(ACTION_MASK, True)).bool()
        views = views.detach().to(torch.uint8 if entry_type(view) is np.uint8 else torch.float32)
        return views, legal.expand(*views.shape[:-1], task.actions)


def _for_each_row(state: Mapping[str, Any], rows: torch.Size) -> tuple[Tensor, Tensor]:
    """One episode's state, as `get_initial_state` gives it, stands for every row's."""
    memory, started = torch.as_tensor(state[MEMORY]), torch.as_tensor(state[STARTED])
    if not started.dim():
        return memory.expand(*rows, *memory.shape), started.expand(rows)
    if started.numel() != rows.numel():
        raise InputError(f"state_in is of {started.numel()} rows, and obs has {rows.numel()}")
    return memory, started


class EmoteModule(PartModule):
    """From the others' views, [seeds, others, rows, entries]: their Q-values and, where the
    imagination has them, their empathetic states."""

    def _forward(self, batch: Batch, **kwargs: Any) -> dict[str, Tensor]:
        pairs = list(zip(self.part, batch[Columns.OBS].unbind(1), strict=True))
        q_copy = self.part.q_copy
        out = {Q_VALUES: torch.stack([each.other_q(q_copy, views) for each, views in pairs], 1)}
        if self.part[0].imagines:
            out[IMAGINED] = torch.stack([each.imagine(views) for each, views in pairs], 1)
        return out


class PopulationModule(MultiRLModule):
    """The children of one `Model`, which it keeps as `model`, and each frozen other agent."""

    def setup(self) -> None:
        self.framework = "torch"
        self.model = build_model(self.model_config["problem"], self.model_config["settings"])
        self._rl_modules = {name: self._build(spec) for name, spec in self.rl_module_specs.items()}

    def _build(self, spec: RLModuleSpec) -> TorchRLModule:
        if not issubclass(spec.module_class, PartModule):
            return spec.build()
        return spec.module_class(
            part=getattr(self.model, spec.model_config["part"]),
            observation_space=spec.observation_space,
            action_space=spec.action_space,
            inference_only=spec.inference_only,
            learner_only=spec.learner_only,
            model_config=spec.model_config,
        )


def frozen_id(agent: str) -> str:
    return FROZEN + quote(agent, safe="")


def population_spec(
    problem: Problem, settings: TrainingSettings, inference_only: bool = False
) -> MultiRLModuleSpec:
    """With `inference_only`, it leaves out the modules that only the Learner needs."""
    classes: dict[str, type[PartModule]] = {LEARNER: DQNModule}
    if not inference_only and imagines(problem.task, settings):
        classes |= {SELFISH: DQNModule, EMOTE: EmoteModule}
    if not inference_only and settings.inference != "none":
        classes |= {INFERENCE: PartModule}
    if not inference_only and needs_dynamics(problem.task, settings):
        classes |= {FORESIGHT: PartModule}
    config = {"problem": problem, "settings": settings}
    observation_space, action_space = spaces_of(problem.task)
    specs = {
        name: RLModuleSpec(
            module_class=module_class,
            observation_space=observation_space,
            action_space=action_space,
            inference_only=inference_only,
            learner_only=name != LEARNER,
            model_config=config | {"part": name},
        )
        for name, module_class in classes.items()
    }
    for name, spec in frozen_specs(problem, settings.seeds * settings.worlds).items():
        specs[frozen_id(name)] = spec
    return MultiRLModuleSpec(
        multi_rl_module_class=PopulationModule, rl_module_specs=specs, model_config=config
    )
