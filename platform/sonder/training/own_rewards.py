"""The learner's own rewards, as shown beside those that it inferred."""

from collections.abc import Mapping
from typing import Any

from sonder_envs.spec import EnvSpec


def own_rewards(task: EnvSpec, *metrics: Mapping[str, Any]) -> dict[str, float]:
    """A game's table. Without events, the mean is that of the runs' evaluation episodes, since
    the task knows only random play's."""
    if task.pays_by_event:
        return task.own_rewards
    paid = sum(each[f"return/{task.agents[task.learner]}"]["mean"] for each in metrics)
    rounds = sum(each["rounds"]["mean"] for each in metrics)
    return task.own_rewards | ({"per_transition": paid / rounds} if rounds else {})
