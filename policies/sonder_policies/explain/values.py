"""What a trained model says that each other agent values, whatever its method."""

import numpy as np

from sonder_envs.arrays import Array
from sonder_policies.emote.model import Model
from sonder_policies.emote.perspective import answers_of, score_analogy
from sonder_policies.emote.rewards import TRANSITIONS
from sonder_policies.emote.team_values import team_values
from sonder_policies.explain.samples import exploring_play
from sonder_policies.inference.team import TeamInference
from sonder_policies.values.beliefs import Beliefs
from sonder_policies.values.measuring import measuring
from sonder_policies.values.verdicts import Reward, Values

FRESH_ROLLOUTS = 8


def final_values(model: Model) -> dict[str, list[Values]]:
    """By other agent, each seed's answer. A method that did not measure the others as it trained
    has them measured now, and once for all its seeds, since that can change nothing learned."""
    if model.inference is None:
        return {}
    if isinstance(model.inference, TeamInference):
        return team_values(model.inference)
    if model.emote is None:
        return {name: _as_told(model, table) for name, table in model.inferred_rewards().items()}
    beliefs, measured = model.inference.beliefs, model.settings.seeds
    if beliefs is None:
        beliefs, measured = Beliefs(model.task, model.settings), 1
        rollouts = list(exploring_play(model, FRESH_ROLLOUTS))
        for rollout in rollouts:
            beliefs.observe(rollout)
        score_analogy(model, beliefs, rollouts)
        list(measuring(beliefs, model.problem, measured))
    answers = np.array(list(answers_of(model, beliefs, measured))).reshape(model.settings.seeds, -1)
    return {
        model.task.agents[seat]: [answer.stated() for answer in answers[:, other]]
        for other, seat in enumerate(model.task.others)
    }


def _as_told(model: Model, table: dict[str, Array]) -> list[Values]:
    """`oracle` reads the true rewards, so its only error is that of a sample of them."""
    assert model.inference is not None
    is_exact = model.inference.is_given or model.task.pays_by_event
    error = 0 if is_exact else 2 * model.task.reward_scale / np.sqrt(TRANSITIONS)
    answers = []
    for seed in range(model.settings.seeds):
        told = {name: float(each[seed]) for name, each in table.items() if np.isfinite(each[seed])}
        rewards = {name: Reward(r, r - error, r + error, "measured") for name, r in told.items()}
        answers.append(Values(rewards, ["I was told its true rewards."], True, None, 0, {}))
    return answers
