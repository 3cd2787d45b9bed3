"""The estimates of a training run's summary.json."""

from collections.abc import Mapping
from statistics import mode
from typing import TYPE_CHECKING, Any

import numpy as np

from sonder.runs.estimates import Estimate, Sample, estimate
from sonder.runs.rewards import ACTED_ON, commonest, pooled_rewards, typical
from sonder.runs.samples import VARIANCES, Samples, estimates_of
from sonder.training.modelling import why_unmodelled
from sonder_envs.arrays import Array
from sonder_envs.spec import EnvSpec
from sonder_policies.problem import Problem
from sonder_policies.values.verdicts import Values

if TYPE_CHECKING:
    from sonder_policies.emote.model import Model


def outcome_summary(task: EnvSpec, outcomes: Array) -> dict[str, Any]:
    """From the outcomes of episodes, [seeds, episodes, outcomes]. The variances let the seeds of
    several runs be pooled and compared."""
    samples = _outcome_samples(task, outcomes)
    variances = {name: sample.variances for name, sample in samples.items()}
    return {"metrics": estimates_of(samples), VARIANCES: variances}


def outcome_estimates(task: EnvSpec, outcomes: Array) -> dict[str, Estimate]:
    return estimates_of(_outcome_samples(task, outcomes))


def values_summary(model: "Model") -> dict[str, Any]:
    """What the run says of each other agent, and the figures that its learner went by."""
    from sonder_policies.explain.values import final_values

    unknown = {
        agent: [Values({}, [why], False, None, 0, {})] * model.settings.seeds
        for agent, why in why_unmodelled(model.problem, model.settings).items()
    }
    agents = (final_values(model) | unknown).items()
    acted_on = {
        agent: {
            event: estimate([None if np.isnan(value) else value for value in values])
            for event, values in events.items()
        }
        for agent, events in model.inferred_rewards().items()
    }
    return {
        "inferred_rewards": {a: pooled_rewards([v.rewards for v in each]) for a, each in agents},
        "fit": {agent: 2 * sum(v.fits for v in each) >= len(each) for agent, each in agents},
        "sentences": {
            agent: commonest(v.sentences for v in typical(each)) for agent, each in agents
        },
        "anchor": {agent: mode(v.anchor for v in each) for agent, each in agents},
        "cross_entropy": {agent: each[0].cross_entropy for agent, each in agents},
        ACTED_ON: acted_on,
    }


def own_rewards(task: EnvSpec, *metrics: Mapping[str, Any]) -> dict[str, float]:
    """The learner's: a game's table. Without events, the mean is that of the runs' evaluation
    episodes, since the task knows only random play's."""
    if task.pays_by_event:
        return task.own_rewards
    paid = sum(each[f"return/{task.agents[task.learner]}"]["mean"] for each in metrics)
    rounds = sum(each["rounds"]["mean"] for each in metrics)
    return task.own_rewards | ({"per_transition": paid / rounds} if rounds else {})


def judges_rewards(problem: Problem, agent: str, *metrics: Mapping[str, Any]) -> dict[str, float]:
    """The own rewards of the learner that judged `agent`. The second one judges the first."""
    task = problem.task
    if agent == task.agents[task.learner]:
        return problem.true_rewards(task.teammates[0]) or {}
    return own_rewards(task, *metrics)


def _outcome_samples(task: EnvSpec, outcomes: Array) -> Samples:
    episodes = outcomes.shape[1]
    means = outcomes.mean(1).T.tolist()
    variances = outcomes.var(1, ddof=1).T.tolist() if episodes > 1 else [[] for _ in means]
    return {
        name: Sample(name, mean, episodes, variance)
        for name, mean, variance in zip(task.outcomes, means, variances, strict=True)
    }
