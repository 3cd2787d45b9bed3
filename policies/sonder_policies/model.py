"""Everything that a method learns, for a population of seeds."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from sonder_envs.task import Array, Task
from sonder_policies.dqn import DQN, Batch, Losses, QNetwork, frozen_copy
from sonder_policies.foresight import Foresight
from sonder_policies.imagination.base import Imagination
from sonder_policies.inference.base import Inference
from sonder_policies.parts import fitted_to, load_part
from sonder_policies.problem import Problem
from sonder_policies.settings import TrainingSettings


class Emote(nn.Module):
    """Figure 1 of the paper: an imagination for each other agent, before a frozen selfish Q."""

    def __init__(self, task: Task, settings: TrainingSettings, selfish: QNetwork) -> None:
        super().__init__()
        self.q_copy = frozen_copy(selfish)
        build = load_part(settings, "imagination")
        self.imaginations = nn.ModuleList(build(task, settings, seat) for seat in task.others)
        self.names = [task.agents[seat] for seat in task.others]

    def __iter__(self) -> Iterator[Imagination]:
        return iter(self.imaginations)  # type: ignore[arg-type]

    def __getitem__(self, other: int) -> Imagination:
        return list(self)[other]

    def losses(self, batch: Batch) -> Losses:
        """Equation 2, on each other agent's decisions: [seeds, others, rows, ...]."""
        self.train()
        figures = [
            imagination.losses(self.q_copy, {key: value[:, other] for key, value in batch.items()})
            for other, imagination in enumerate(self)
        ]
        self.eval()
        losses = {"loss": torch.stack([each.pop("loss") for each in figures]).sum(0)}
        for name, each in zip(self.names, figures, strict=True):
            losses |= {f"{key}/{name}": value for key, value in each.items()}
        return losses


class Model(nn.Module):
    """`learner` acts. Each child that has `losses` trains on its own, with its own optimizer."""

    def __init__(self, task: Task, settings: TrainingSettings, foresees: bool = False) -> None:
        super().__init__()
        self.task = task
        self.settings = settings = fitted_to(task, settings)
        self.learner = DQN(task, settings, "learner")
        self.selfish: DQN | None = None
        self.emote: Emote | None = None
        self.inference: Inference | None = None
        self.foresight: Foresight | None = None
        if settings.imagination != "none":
            self.selfish = DQN(task, settings, "selfish")
            self.emote = Emote(task, settings, self.selfish.online)
        if settings.inference != "none":
            self.inference = load_part(settings, "inference")(task, settings)
        if foresees:
            self.foresight = Foresight(task, settings)
        self.eval()

    def learned(self) -> dict[str, Tensor]:
        """The tensors that a finished run keeps: all but those that only training needs."""
        passing = ("learner.target.", "selfish.", "foresight.")
        tensors = self.state_dict().items()
        return {name: value.contiguous() for name, value in tensors if not name.startswith(passing)}

    def inferred_rewards(self) -> dict[str, dict[str, Array]]:
        """By agent and event, each seed's inferred reward; NaN where it never saw the event."""
        if self.inference is None:
            return {}
        known = self.inference.known
        weights = self.inference.weights.masked_fill(~known, torch.nan).numpy()
        return {
            self.task.agents[seat]: {
                name: weights[:, other, event]
                for event, name in enumerate(self.task.events)
                if known[:, other, event].any()
            }
            for other, seat in enumerate(self.task.others)
        }


def needs_foresight(task: Task, settings: TrainingSettings) -> bool:
    """Whether beta is wanted where no engine can look ahead."""
    weighs = settings.weighting != "none"
    return weighs and not task.has_events and load_part(settings, "weighting").uses_beta


def build_model(problem: Problem, settings: TrainingSettings) -> Model:
    """An untrained model, whose parts have taken what they are given."""
    # A user's own part may draw its first weights from torch's generator.
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(settings.seed)
        model = Model(problem.task, settings, needs_foresight(problem.task, settings))
    for part in (*(model.emote or ()), model.inference):
        if part is not None:
            part.prepare(problem)
    return model
