"""What each of several learning seats believes of the others' rewards."""

from typing import Any

from torch import nn

from sonder_envs.spec import EnvSpec
from sonder_policies.inference.base import Inference
from sonder_policies.registry import shares_network
from sonder_policies.settings import TrainingSettings
from sonder_policies.values.beliefs import Beliefs


class TeamInference(Inference):
    """`views` has an `Inference` for each learning seat, whose `Beliefs` read no reward but that
    seat's own. Where the seats are told the true rewards, it has none."""

    def __init__(self, task: EnvSpec, settings: TrainingSettings) -> None:
        super().__init__(task, settings)
        self.is_shared = shares_network(task, settings)
        self.views: Any = nn.ModuleList()
        for seat in task.learners if settings.inference == "measured" else ():
            self.views.append(view := Inference(task.seen_from(seat), settings))
            view.beliefs = Beliefs(view.task, settings)

    @property
    def measured(self) -> list[int]:
        """The seats whose moves are measured. One that acts by my own network is like me, and the
        seat model predicts no better than chance from a view that turns."""
        task, settings = self.task, self.settings
        if task.view_turns:
            return []
        if not (self.views and settings.measuring_rounds and self.views[0].beliefs.names):
            return []
        seats = task.frozen if self.is_shared or not task.teammates else range(len(task.agents))
        return [seat for seat in seats if seat not in task.unmodelled]

    def observers(self) -> dict[int, Inference]:
        """Each seat's is the view of the first other seat that learns. Of the seats that share a
        network, one stands for all."""
        task = self.task
        left_out = {task.learner, *task.teammates[1:]} if self.is_shared else set()
        seats = sorted({task.learner, *task.others} - left_out)
        return {s: v for s in seats for v in list(self.views)[::-1] if v.task.learner != s}
