"""The analogy as prior and the moves as evidence: rewards on the learner's scale.

Every reward here is a gain, counted above a plain step's. It imports no torch.
"""

from collections.abc import Collection, Mapping

import numpy as np

from sonder_envs.arrays import Array
from sonder_envs.events import STEP
from sonder_policies.values.verdicts import Evidence, Reward, Values, listed, verdict_on

# The spread of the prior's narrow part, and the error of the scale itself, as shares.
NARROW, SCALE_ERROR = 0.1, 0.05
# An event sets the scale only if it is this share of the best, to the other and in the analogy.
LEAST_ANCHOR = 1 / 3
# As a share of its best prize. What is less may be no prize at all.
LEAST_SECOND = 0.2
# In a round. What comes more often, such as company, is worth that much less each time.
MOST_PRIZES = 1 / 3
LARGE_COST = 3
UNMEASURED = (
    "Cannot tell what it values: its moves were not measured. That takes `seat_rounds` or a long "
    'run, and a grid, a short vector or info["events"].'
)


def assumed(gain: float, unit: float) -> Reward:
    """The moves do not back it, so its interval is the broad prior's, which holds zero."""
    return Reward(gain, min(gain, 0) - unit, max(gain, 0) + unit, "assumed")


def unknown(unit: float) -> Reward:
    return Reward(0.0, -unit, unit, "unknown")


def prize_of(prior: Mapping[str, float], reward_scale: float) -> float:
    """The size of an ordinary prize: the analogy's best, unless it has none to speak of."""
    prize = max(prior.values(), default=0)
    return prize if prize >= NARROW * reward_scale else reward_scale


def with_step(gain: Reward, step: float) -> Reward:
    """The step's reward is only assumed, so the interval also holds the gain without it."""
    return Reward(gain.mean + step, gain.low + min(step, 0), gain.high + max(step, 0), gain.basis)


def above_step(values: Values, named: Collection[str], step: float, unit: float) -> Values:
    """As a summary gives them: a `named` event's reward is that of a round with it alone."""
    rewards = {
        name: with_step(each, step) if name in named and each.basis != "unknown" else each
        for name, each in values.rewards.items()
    }
    return values._replace(rewards=rewards | {STEP: assumed(step, unit)})


def weigh(
    found: Evidence | None,
    prior: Mapping[str, float],
    unit: float,
    rates: Mapping[str, float] | None = None,
) -> Values:
    """`prior` has the analogy's gains, `unit` is the size of an ordinary prize, and `rates` has
    each event's amount in a mean round."""
    rewards = {name: assumed(gain, unit) for name, gain in prior.items()}
    if found is None:
        return Values(rewards, [UNMEASURED, *_assumptions(rewards)], False, None, 0, {})
    alone, said = verdict_on(found), []
    rewards = dict.fromkeys(alone.rewards, unknown(unit)) | rewards
    refuted = _in_opposite_order(alone.rewards, prior)
    prior = {name: gain for name, gain in prior.items() if name not in refuted}
    rewards |= dict.fromkeys(refuted, unknown(unit))
    anchor, worth, matched = _anchor(alone.rewards, prior, unit)
    if anchor is not None:
        like = "it would to me"
        if not matched:
            like = "my best prize does to me"
            worth /= max(1, abs((rates or {}).get(anchor, 0)) / MOST_PRIZES)
        size = abs(worth)
        error = np.random.default_rng(0).normal(1, SCALE_ERROR, (len(found.draws), 1))
        sizes = np.abs(found.draws[:, [found.names.index(anchor)]]).clip(1e-12)
        for name, draws in zip(found.names, (found.draws / sizes * size * error).T, strict=True):
            analogy = prior.get(name, 0.0)
            reward = _posterior(draws, analogy, size, name not in refuted)
            is_vague = reward.low < 0 < reward.high and reward.high - reward.low > size
            if alone.rewards[name].basis == "measured" and not (is_vague and name in prior):
                rewards[name] = reward
            # Past the anchor's size, it may be only the broad prior that leaves the analogy out.
            elif not reward.low <= np.clip(analogy, -size, size) <= reward.high:
                rewards[name] = Reward(
                    0.0, min(reward.low, -unit), max(reward.high, unit), "unknown"
                )
        said = [f"For a scale, I take {anchor} to matter to it as much as {like}."]
    sentences = [*alone.sentences, *said, *_assumptions(rewards)]
    return alone._replace(rewards=rewards, sentences=sentences, anchor=anchor, is_matched=matched)


def _in_opposite_order(rewards: Mapping[str, Reward], prior: Mapping[str, float]) -> set[str]:
    """Its best prize, and those that it puts second where the analogy clearly puts them first. Of
    these the analogy says nothing, since none is worth as much to both."""
    best = max(rewards, key=lambda name: rewards[name].mean, default="")
    if prior.get(best, 0) <= 0 or rewards[best].low <= 0:
        return set()
    top = rewards[best].mean
    seconds = {
        name
        for name, each in rewards.items()
        if prior.get(name, 0) > prior[best]
        and each.mean > LEAST_SECOND * top
        and each.high < top * prior[name] / prior[best]
    }
    return seconds and seconds | {best}


def _anchor(
    rewards: Mapping[str, Reward], prior: Mapping[str, float], unit: float
) -> tuple[str | None, float, bool]:
    """Behaviour fixes only ratios. This is the event that sets the scale, its reward, and whether
    the analogy gave that.

    Moves show a prize's size better than a cost's, so a cost serves only where nothing is sought.
    """
    sought = {name: each.mean for name, each in rewards.items() if each.low > 0}
    sizes = sought or {name: -each.mean for name, each in rewards.items() if each.high < 0}
    if not sizes:
        return None, 0.0, False
    sign, largest = 1 if sought else -1, max(sizes, key=sizes.__getitem__)
    matched = [
        name
        for name, size in sizes.items()
        if size >= LEAST_ANCHOR * sizes[largest]
        and sign * prior.get(name, 0) >= LEAST_ANCHOR * unit
    ]
    if not matched:
        return largest, sign * unit, False
    best = max(matched, key=lambda name: sizes[name] * abs(prior[name]))
    return best, prior[best], True


def _posterior(draws: Array, analogy: float, size: float, is_alike: bool) -> Reward:
    """Half of the prior is narrow, at the analogy's value. The interval stays that of the broad
    half, so that a wrong analogy can move the estimate only within what the moves allow."""
    spread = NARROW * max(size, abs(analogy))
    narrow = np.exp(-(((draws - analogy) / spread) ** 2) / 2) / (spread * np.sqrt(2 * np.pi))
    # The ratio of two normal rewards has Cauchy's density, and so no mean.
    weights = 1 + is_alike * narrow * np.pi * size * (1 + (draws / size) ** 2)
    low, high = np.quantile(draws, [0.025, 0.975]).tolist()
    middle = np.quantile(draws, 0.5, weights=weights, method="inverted_cdf")
    # An agent shuns a cost beyond its prizes whatever its size, so the moves set it no limit.
    least = low * (LARGE_COST if low < -size else 1)
    return Reward(float(np.clip(middle, low, high)), least, high, "measured")


def _assumptions(rewards: Mapping[str, Reward]) -> list[str]:
    least = NARROW * max((abs(each.mean) for each in rewards.values()), default=0)
    names = [n for n, each in rewards.items() if each.basis == "assumed" and abs(each.mean) > least]
    return (
        [f"For {listed(names)} I have no evidence, and go by analogy with myself."] if names else []
    )
