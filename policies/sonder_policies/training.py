"""The whole loop in one process, without Ray."""

from collections.abc import Callable

from sonder_envs.task import Array
from sonder_policies.collecting import Collector
from sonder_policies.device.choosing import choose_device
from sonder_policies.model import Model, build_model
from sonder_policies.problem import Problem
from sonder_policies.settings import TrainingSettings
from sonder_policies.updating import Updater


def train(
    problem: Problem,
    settings: TrainingSettings,
    on_report: Callable[[int, dict[str, Array]], None] | None = None,
) -> Model:
    """Gives the same weights, bit for bit, as the RLlib Algorithm."""
    device = choose_device(problem.task, settings)
    model = build_model(problem, settings)
    collector, updater = Collector(problem, settings), Updater(model, device)
    while not updater.finished:
        updater.update(collector.collect(model.learner.online, updater.rounds_done))
        if on_report and updater.report_is_due:
            on_report(updater.rounds_done, updater.report())
    return model
