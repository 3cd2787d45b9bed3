"""From a posterior over an agent's rewards to figures and sentences. It imports no torch."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from sonder_envs.arrays import Array

FEWEST_DECISIONS = 20
# As shares of the largest reward.
NEGLIGIBLE = 0.2
# An interval wider than this says no more than the prior did, unless one sign is this likely.
UNINFORMED, LEANING = 1.0, 0.8
MOST_COMPARED, MOST_LISTED = 3, 6
# Among more rewards than this, luck alone would give some a sign, so sentences ask for more.
HANDFUL = 12


Basis = Literal["unknown", "assumed", "measured"]
NO_DIFFERENCE = "Cannot tell what it values: whatever it did, the same things happened."


class Reward(NamedTuple):
    """With its 95% interval, in units of the agent's largest reward or on the learner's scale."""

    mean: float
    low: float
    high: float
    basis: Basis


UNKNOWN = Reward(0.0, -1.0, 1.0, "unknown")


class Evidence(NamedTuple):
    """What an agent's moves say by themselves, under a prior that favours no taste."""

    names: list[str]
    draws: Array
    """[draws, names]: equally likely rewards, each on any scale."""
    fits: bool
    decisions: int
    cross_entropy: dict[str, float]
    unseen: list[str]
    """The events on which the moves have nothing to say."""


class Values(NamedTuple):
    """What one agent's moves show. Behaviour fixes only the ratios of rewards."""

    rewards: dict[str, Reward]
    sentences: list[str]
    fits: bool
    """Whether the model predicts the moves clearly better than chance or habit."""
    anchor: str | None
    """The event that sets the scale."""
    decisions: int
    cross_entropy: dict[str, float]
    """In nats for each decision: the `model`'s, `chance`'s, and any other predictor's."""
    is_matched: bool = False
    """Whether the anchor is worth what an analogy with the learner says, and not a guess."""


def judge(
    names: Sequence[str],
    draws: Array,
    fits: bool,
    decisions: int,
    cross_entropy: dict[str, float],
    unseen: Sequence[str] = (),
) -> Values:
    """`draws` [draws, names] are equally likely rewards, each on any scale."""
    rewards = dict.fromkeys([*names, *unseen], UNKNOWN)
    if not fits:
        why = (
            "Cannot tell what it values: no rewards explain its moves better than chance or habit."
        )
        return Values(rewards, [why], False, None, decisions, cross_entropy)
    units = draws / np.linalg.norm(draws, axis=1, keepdims=True).clip(1e-12)
    largest = int(np.abs(units.mean(0)).argmax())
    scaled = units / abs(units[:, largest].mean())
    lows, highs = np.quantile(scaled, [0.025, 0.975], axis=0)
    # A lone reward's draws are all 1 or -1, and a few of the other sign pull the mean outside.
    means = scaled.mean(0)
    lows, highs = np.minimum(lows, means), np.maximum(highs, means)
    leans = np.maximum((scaled > 0).mean(0), (scaled < 0).mean(0)) >= LEANING
    for name, mean, low, high, has_side in zip(names, means, lows, highs, leans, strict=True):
        if has_side or high - low < UNINFORMED:
            rewards[name] = Reward(float(mean), float(low), float(high), "measured")
        else:
            rewards[name] = Reward(0.0, min(-1.0, float(low)), max(1.0, float(high)), "unknown")
    anchor = names[largest] if rewards[names[largest]].basis == "measured" else None
    said = _sentences(rewards, dict(zip(names, scaled.T, strict=True)))
    return Values(rewards, said, True, anchor, decisions, cross_entropy)


def verdict_on(found: Evidence) -> Values:
    if found.names:
        return judge(*found)
    values = too_little(found.unseen, found.decisions)
    return (
        values._replace(sentences=[NO_DIFFERENCE])
        if found.decisions >= FEWEST_DECISIONS
        else values
    )


def too_little(names: Sequence[str], decisions: int) -> Values:
    why = f"Cannot tell what it values: it made {decisions:,} choices that could show it."
    return Values(dict.fromkeys(names, UNKNOWN), [why], False, None, decisions, {})


def _sentences(rewards: dict[str, Reward], draws: dict[str, Array]) -> list[str]:
    by_size = sorted(rewards, key=lambda name: -abs(rewards[name].mean))
    small = [n for n in by_size if max(-rewards[n].low, rewards[n].high) <= NEGLIGIBLE]
    signed = [name for name in by_size if name in draws and name not in small]
    if len(draws) > HANDFUL:
        doubt = 0.025 * HANDFUL / len(draws)
        signed = [n for n in signed if np.mean(draws[n] * rewards[n].mean <= 0) < doubt]
    sought = [name for name in signed if rewards[name].low > 0]
    avoided = [name for name in signed if rewards[name].high < 0]
    open_ = [name for name in draws if name not in (*small, *sought, *avoided)]
    said = [f"It seeks {listed(sought)}."] if sought else []
    for more, less in list(pairwise(sought))[:MOST_COMPARED]:
        ratio = float(np.median(draws[more]) / np.median(draws[less]))
        if ratio >= 1.5 and np.mean(draws[more] > draws[less]) > 0.975:
            said.append(f"It prefers {more} to {less}, about {ratio:.0f} to 1.")
    said += [f"It avoids {listed(avoided)}."] if avoided else []
    said += [f"It is indifferent to {listed(small)}."] if small else []
    return said + ([f"Cannot tell whether it minds {listed(open_, 'or')}."] if open_ else [])


def listed(names: Sequence[str], joint: str = "and") -> str:
    if len(names) > MOST_LISTED:
        names = [*names[: MOST_LISTED - 1], f"{len(names) - MOST_LISTED + 1} more"]
    return f" {joint} ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
