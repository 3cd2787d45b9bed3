"""All that learns from a rollout: the model of the others, the reward shaper and the learner."""

import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from sonder_envs.arrays import Array
from sonder_envs.rollout import Rollout
from sonder_policies.clock import Clock
from sonder_policies.emote.model import Model
from sonder_policies.emote.observers import observers_for
from sonder_policies.emote.shaper import shaper_for
from sonder_policies.metrics import RunningMeans
from sonder_policies.torch_rng import seeded_for_own_parts

REPORTS = 100

Report = tuple[int, dict[str, Array]]
"""The rounds done, and each seed's figures since the report before."""


class Agent:
    """Trains `model`, for a population of seeds."""

    def __init__(self, model: Model) -> None:
        self.model, self.settings = model, model.settings
        self.clock, self.means = Clock(self.settings), RunningMeans(self.settings)
        self.learner = model.learner
        with seeded_for_own_parts(self.settings, "starting"):
            self.learner.start()
        self.observers, self.shaper = observers_for(model), shaper_for(model)
        self.parts: dict[str, Any] = {"learner": self.learner, **self.observers}

    def train(self, sample: Callable[[], Rollout], seconds: float) -> list[Report]:
        """Up to the next report, which it returns, unless the `seconds` or the run end first."""
        deadline = time.monotonic() + seconds
        while not self.clock.finished and time.monotonic() < deadline:
            self.update(sample())
            if self.report_is_due:
                return [(self.clock.rounds, self.report())]
        return []

    def update(self, rollout: Rollout) -> None:
        with seeded_for_own_parts(self.settings, "updating", self.clock.rounds):
            self.observe(rollout)
            for part in self.parts.values():
                self.means.add_metrics(part.update(self.clock) or {}, self.clock.rounds)

    def observe(self, rollout: Rollout) -> None:
        self.clock.advance(len(rollout.steps.reward) * self.settings.worlds)
        self.means.add_episodes(rollout)
        for observer in self.observers.values():
            observer.observe(rollout, self.clock)
        shaped = self.shaper(rollout)
        self.learner.learn_from(rollout.acting, shaped.reward, shaped.discount)
        self.means.add_metrics(shaped.metrics, self.clock.rounds)

    @property
    def report_is_due(self) -> bool:
        return self.clock.due(max(1, self.settings.total_rounds // REPORTS))

    def report(self) -> dict[str, Array]:
        """Each seed's figures since the last report, by their names in TensorBoard."""
        figures = self.means.take()
        for agent, events in self.model.inferred_rewards().items():
            figures |= {f"inferred/{agent}/{event}": values for event, values in events.items()}
        return {name: values for name, values in figures.items() if not np.isnan(values).all()}

    def get_state(self) -> dict[str, Any]:
        """All that an exact resume needs, but for the model's tensors."""
        return {
            **({"shaper": shaper} if (shaper := self.shaper.get_state()) else {}),
            "rounds": self.clock.rounds,
            "means": self.means.get_state(),
            "parts": {name: part.get_state() for name, part in self.parts.items()},
        }

    def set_state(self, state: Mapping[str, Any]) -> None:
        self.clock = Clock(self.settings, state["rounds"])
        self.means.set_state(state["means"])
        self.shaper.set_state(state.get("shaper", {}))
        for name, part in self.parts.items():
            part.set_state(state["parts"][name])
