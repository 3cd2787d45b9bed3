"""The model as RLModules. Every tensor in a batch has a leading axis of seeds."""

from typing import Any, Self
from urllib.parse import quote

import torch
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.multi_rl_module import MultiRLModule, MultiRLModuleSpec
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.core.rl_module.torch import TorchRLModule
from torch import Tensor

from sonder_envs.arrays import Array
from sonder_policies.data.batches import Batch, Losses
from sonder_policies.model import build_model, needs_dynamics
from sonder_policies.problem import Problem
from sonder_policies.rllib.players import frozen_specs, spaces_of
from sonder_policies.settings import TrainingSettings

LEARNER, SELFISH, EMOTE, INFERENCE = "learner", "selfish", "emote", "inference"
FORESIGHT = "foresight"
FROZEN = "frozen_"
Q_VALUES = "q_values"
IMAGINED = "imagined"
ACTION_MASK = "action_mask"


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

    # RLlib's own pair shares memory with the live weights, and rounds float64 to float32.
    def get_state(self, *args: Any, **kwargs: Any) -> dict[str, Array]:
        return {name: value.numpy(force=True).copy() for name, value in self.state_dict().items()}

    def set_state(self, state: dict[str, Array]) -> None:
        self.load_state_dict({name: torch.tensor(value) for name, value in state.items()})


class DQNModule(PartModule):
    """Gives Q-values and the best legal action, without the memory that an actor adds."""

    def _forward(self, batch: Batch, **kwargs: Any) -> dict[str, Tensor]:
        q = self.part.online(batch[Columns.OBS])
        allowed = q.masked_fill(~batch[ACTION_MASK], -torch.inf) if ACTION_MASK in batch else q
        return {Q_VALUES: q, Columns.ACTIONS: allowed.argmax(-1)}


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


def population_spec(
    problem: Problem, settings: TrainingSettings, inference_only: bool = False
) -> MultiRLModuleSpec:
    """With `inference_only`, it leaves out the modules that only the Learner needs."""
    classes: dict[str, type[PartModule]] = {LEARNER: DQNModule}
    if not inference_only and settings.imagination != "none":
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
        specs[FROZEN + quote(name, safe="")] = spec
    return MultiRLModuleSpec(
        multi_rl_module_class=PopulationModule, rl_module_specs=specs, model_config=config
    )
