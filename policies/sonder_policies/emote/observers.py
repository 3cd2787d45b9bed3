"""The parts that together model the other agents, in the order in which they update."""

from sonder_envs.rollout import Rollout
from sonder_policies.clock import Clock
from sonder_policies.emote.dynamics import DynamicsObserver
from sonder_policies.emote.imagining import ImaginationObserver
from sonder_policies.emote.model import Model
from sonder_policies.emote.perspective import ValuesObserver
from sonder_policies.emote.rewards import RewardObserver
from sonder_policies.emote.team_values import TeamObserver
from sonder_policies.inference.team import TeamInference
from sonder_policies.interfaces import Metrics, Observer
from sonder_policies.learners.dqn import DQNLearner


class SelfishObserver(Observer):
    """Learns the selfish Q, with which the others are imagined."""

    def __init__(self, dqn: DQNLearner) -> None:
        # Another policy chose the moves, so it looks one step ahead only.
        dqn.n_step, dqn.share = 1, dqn.settings.selfish_share
        dqn.start()
        self.trainer = dqn.trainer

    def observe(self, rollout: Rollout, clock: Clock) -> None:
        self.trainer.module.observe(rollout.steps, rollout.steps.reward, clock.settings.discount)

    def update(self, clock: Clock) -> Metrics:
        return self.trainer.module.update(clock)


def observers_for(model: Model) -> dict[str, Observer]:
    """By the name of the module that each trains. One that descends has a `trainer`."""
    observers: dict[str, Observer] = {}
    if isinstance(team := model.inference, TeamInference):
        return {"values": TeamObserver(model, team)} if team.views else {}
    if model.selfish and model.emote:
        observers["selfish"] = SelfishObserver(model.selfish)
        observers["emote"] = ImaginationObserver(model.emote, model.selfish.online, model.settings)
    if model.inference:
        observers["inference"] = RewardObserver(model.inference, model.emote)
    if model.inference and model.inference.beliefs:
        observers["values"] = ValuesObserver(model, model.inference.beliefs)
    if model.foresight:
        observers["foresight"] = DynamicsObserver(model.foresight, model.settings)
    return observers
