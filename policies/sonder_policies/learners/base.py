"""The interface of a learner, built-in or a user's own."""

from typing import Any

from torch import nn

from sonder_envs.arrays import Array
from sonder_envs.rollout import Rollout, Steps
from sonder_envs.spec import EnvSpec
from sonder_policies.actors.base import LearnerActor
from sonder_policies.actors.epsilon_greedy import EpsilonGreedyActor
from sonder_policies.clock import Clock
from sonder_policies.interfaces import Metrics, Stateful
from sonder_policies.layers import QNetwork
from sonder_policies.settings import TrainingSettings


class Learner(nn.Module, Stateful):
    """One algorithm, for a population of seeds. A subclass gives `observe` and `update`."""

    online: nn.Module
    """The acting network: [seeds, rows, entries] -> a score for each action."""
    together = 1
    """So many neighbouring worlds of its steps are the seats of one world, in the same round."""
    states: Array | None = None
    """Those of the rollout that it is about to `observe`, if its steps are of whole worlds."""

    def __init__(self, task: EnvSpec, settings: TrainingSettings, name: str = "learner") -> None:
        super().__init__()
        self.task, self.settings, self.name = task, settings, name
        self.online = QNetwork(task, settings, name)

    def start(self) -> None:
        """Called once before training, and not where the learner only acts."""

    def actor(self, worlds: int) -> LearnerActor:
        """How it plays. In training, the actor is told to `explore` before each rollout."""
        return EpsilonGreedyActor(self.online, self.task, self.settings, worlds)

    def actors(self, worlds: int, training: Array | None = None) -> dict[int, Any]:
        """By learning seat. In `training`, that has each world's number within its seed."""
        return {self.task.learner: self.actor(worlds)}

    def network(self, seat: int) -> nn.Module:
        return self.online

    def learn_from(self, rollout: Rollout, reward: Array, discount: float) -> None:
        self.observe(rollout.steps, reward, discount)

    def observe(self, steps: Steps, reward: Array, discount: float) -> None:
        """Takes in a rollout. `reward` [rounds, worlds] is the shaped one, to be maximized."""
        raise NotImplementedError

    def update(self, clock: Clock) -> Metrics:
        """Trains, as much as its schedule says. It follows each `observe`."""
        raise NotImplementedError
