"""Everything that a method learns, for a population of seeds."""

from collections.abc import Mapping
from functools import partial

import torch
from torch import Tensor, nn

from sonder_envs.arrays import Array
from sonder_envs.spec import EnvSpec
from sonder_policies.emote.dynamics import DynamicsModel
from sonder_policies.emote.module import Emote
from sonder_policies.imagination.base import OwnView
from sonder_policies.inference.base import Inference
from sonder_policies.inference.team import TeamInference
from sonder_policies.learners.base import Learner
from sonder_policies.learners.dqn import DQNLearner
from sonder_policies.problem import Problem
from sonder_policies.registry import (
    build_learner,
    build_part,
    fitted_to,
    imagines,
    is_kept,
    is_team,
    uses_beta,
)
from sonder_policies.settings import TrainingSettings


class Model(nn.Module):
    """`learner` acts, and the rest model the others. Their names are those of stored tensors."""

    problem: Problem
    """Where it trains. `build_model` sets it."""

    def __init__(self, task: EnvSpec, settings: TrainingSettings, dynamics: bool = False) -> None:
        super().__init__()
        self.task, self.settings = task, settings
        self.learner: Learner = build_learner(task, settings)
        self.selfish: DQNLearner | None = None
        self.emote: Emote | None = None
        self.inference: Inference | None = None
        self.foresight: DynamicsModel | None = None
        if imagines(task, settings):
            self.selfish = DQNLearner(task, settings, "selfish")
            self.emote = Emote(task, settings, self.selfish.online)
        if settings.inference != "none":
            build = TeamInference if is_team(task) else partial(build_part, "inference")
            self.inference = build(task, settings)
        if self.inference and self.emote:
            self.inference.own_view = OwnView(task, settings, task.learner), self.emote.q_copy
        if dynamics:
            self.foresight = DynamicsModel(task, settings)
        self.eval()

    def learned(self) -> dict[str, Tensor]:
        """The tensors that a finished run keeps, each with a leading axis of seeds."""
        return with_seed_axis(self.state_dict(), self.settings.seeds)

    def inferred_rewards(self) -> dict[str, dict[str, Array]]:
        """By agent and event, what each seed goes by; NaN where it never saw the event."""
        tables = {}
        for seat, view in self.inference.observers().items() if self.inference else ():
            names, weights, known = view.acted_on()
            figures = weights.masked_fill(~known, torch.nan).numpy()
            other = view.task.others.index(seat)
            tables[self.task.agents[seat]] = {
                name: figures[:, other, event]
                for event, name in enumerate(names)
                if known[:, other, event].any()
            }
        return tables


def with_seed_axis(tensors: Mapping[str, Tensor], seeds: int) -> dict[str, Tensor]:
    """Without those that only training needs. A stock torch layer has no such axis of its own."""
    return {
        name: (tensor if tensor.shape[:1] == (seeds,) else tensor[None]).contiguous()
        for name, tensor in tensors.items()
        if is_kept(name)
    }


def needs_dynamics(task: EnvSpec, settings: TrainingSettings) -> bool:
    """Whether beta is wanted where the environment cannot look ahead."""
    return not task.looks_ahead and uses_beta(settings)


def build_model(problem: Problem, settings: TrainingSettings) -> Model:
    """An untrained model, whose parts have taken what they are given."""
    settings = fitted_to(problem, settings)
    # A user's own part may draw its first weights from torch's generator.
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(settings.seed)
        model = Model(problem.task, settings, needs_dynamics(problem.task, settings))
    model.problem = problem
    for part in (*(model.emote or ()), model.inference):
        if part is not None:
            part.prepare(problem)
    return model
