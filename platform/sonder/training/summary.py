"""The estimates of a training run's summary.json."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from sonder.runs.estimates import Estimate, Sample, estimate
from sonder.runs.samples import VARIANCES, Samples, estimates_of
from sonder_envs.arrays import Array
from sonder_envs.spec import EnvSpec

if TYPE_CHECKING:
    from sonder_policies.emote.model import Model

InferredRewards = dict[str, dict[str, Estimate]]


def outcome_summary(task: EnvSpec, outcomes: Array) -> dict[str, Any]:
    """From the outcomes of episodes, [seeds, episodes, outcomes]. The variances let the seeds of
    several runs be pooled and compared."""
    samples = _outcome_samples(task, outcomes)
    variances = {name: sample.variances for name, sample in samples.items()}
    return {"metrics": estimates_of(samples), VARIANCES: variances}


def outcome_estimates(task: EnvSpec, outcomes: Array) -> dict[str, Estimate]:
    return estimates_of(_outcome_samples(task, outcomes))


def inferred_estimates(model: "Model") -> InferredRewards:
    """Each other agent's inferred rewards, for the events that were seen to happen to it."""
    return {
        agent: {
            event: estimate([None if np.isnan(value) else value for value in values])
            for event, values in events.items()
        }
        for agent, events in model.inferred_rewards().items()
    }


def own_rewards(task: EnvSpec, *metrics: Mapping[str, Any]) -> dict[str, float]:
    """The learner's: a game's table. Without events, the mean is that of the runs' evaluation
    episodes, since the task knows only random play's."""
    if task.pays_by_event:
        return task.own_rewards
    paid = sum(each[f"return/{task.agents[task.learner]}"]["mean"] for each in metrics)
    rounds = sum(each["rounds"]["mean"] for each in metrics)
    return task.own_rewards | ({"per_transition": paid / rounds} if rounds else {})


def _outcome_samples(task: EnvSpec, outcomes: Array) -> Samples:
    episodes = outcomes.shape[1]
    means = outcomes.mean(1).T.tolist()
    variances = outcomes.var(1, ddof=1).T.tolist() if episodes > 1 else [[] for _ in means]
    return {
        name: Sample(name, mean, episodes, variance)
        for name, mean, variance in zip(task.outcomes, means, variances, strict=True)
    }
