"""The whole loop in one process, without Ray."""

from collections.abc import Callable

from sonder_envs.arrays import Array
from sonder_policies.agent import Agent
from sonder_policies.collection.on_device import collector_for
from sonder_policies.emote.model import Model, build_model
from sonder_policies.problem import Problem
from sonder_policies.settings import TrainingSettings


def train(
    problem: Problem,
    settings: TrainingSettings,
    on_report: Callable[[int, dict[str, Array]], None] | None = None,
) -> Model:
    """Gives the same weights, bit for bit, as the RLlib Algorithm."""
    agent = Agent(build_model(problem, settings))
    collector = collector_for(problem, agent.learner)
    while not agent.clock.finished:
        agent.update(collector.collect(agent.clock.rounds))
        if on_report and agent.report_is_due:
            on_report(agent.clock.rounds, agent.report())
    return agent.model
