"""The figures of a training run's summary.json."""

from typing import TYPE_CHECKING

from sonder.runs.figures import Figure, figure
from sonder_envs.task import Array, Task

if TYPE_CHECKING:
    from sonder_policies.model import Model

InferredRewards = dict[str, dict[str, Figure]]


def outcome_figures(task: Task, outcomes: Array) -> dict[str, Figure]:
    """From the outcomes of episodes, [seeds, episodes, outcomes]."""
    return dict(zip(task.outcomes, map(figure, outcomes.mean(1).T), strict=True))


def inferred_figures(model: "Model") -> InferredRewards:
    """Each other agent's inferred rewards, for the events that were seen to happen to it."""
    return {
        agent: {event: figure(values) for event, values in events.items()}
        for agent, events in model.inferred_rewards().items()
    }
