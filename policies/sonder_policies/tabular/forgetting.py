"""Forgetting that follows the evidence: old counts go only where recent ones contradict them."""

import numpy as np
from numba import njit

from sonder_policies.tabular.evidence import COUNT, PRIOR, Links, split_term
from sonder_policies.tabular.timing import FADED, FIRST, LAST, LONGEST_GAP, RECENT, TIMING

# The world is taken to be steady, as if this many more groups had been seen not to change.
STEADY_GROUPS = 20
ROUNDS = 8
CERTAIN = 40.0
OPEN = -1
# What is left of a link that is only inferred to be shut, in case it is the only way.
AJAR = 0.02


@njit(cache=True)
def current_weights(bounds: np.ndarray, seen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How much of each row's count still holds, and each group's chance of having changed.

    Group g is the rows of the tally `seen` from `bounds[g]` to `bounds[g + 1]`: the outcomes of
    one thing. Each window that ends at its latest trial is set against all that came before. The
    prior chance of a change is the share of groups that changed, so a restless world needs less
    proof than a steady one.
    """
    groups = len(bounds) - 1
    recent, odds = np.zeros(len(seen)), np.zeros(groups)
    tested = 0
    for group in range(groups):
        rows = range(bounds[group], bounds[group + 1])
        latest, outcomes, total = -np.inf, 0, 0.0
        for row in rows:
            if seen[row, COUNT] > 0:
                latest, outcomes = max(latest, seen[row, LAST]), outcomes + 1
                total += seen[row, COUNT]
        tested += total > 1
        for fade in range(TIMING - RECENT if outcomes > 1 else 0):
            evidence, size = 0.0, 0.0
            for row in rows:
                inside = _within(seen, row, latest, fade)
                evidence += split_term(inside, seen[row, COUNT] - inside, PRIOR)
                size += inside
            evidence -= split_term(size, max(total - size, 0.0), outcomes * PRIOR)
            factor = np.exp(min(evidence, CERTAIN))
            if factor > odds[group]:
                odds[group] = factor
                for row in rows:
                    recent[row] = _within(seen, row, latest, fade) / size
        for gone in rows:
            if seen[gone, COUNT] == 0 or seen[gone, LAST] == latest:
                continue
            size = 0.0
            for row in rows:
                size += _since(seen, row, seen[gone, LAST])
            # That outcome against all others, before and after it was last seen.
            others = max(total - seen[gone, COUNT] - size, 0.0)
            evidence = split_term(others, size, PRIOR) - split_term(total - size, size, 2 * PRIOR)
            # The moment was picked from all the tries, and a rare outcome is often long unseen.
            factor = np.exp(min(evidence - np.log(total), CERTAIN))
            if factor >= odds[group]:
                odds[group] = factor
                for row in rows:
                    recent[row] = _since(seen, row, seen[gone, LAST]) / size
    changed, rate = np.zeros(groups), 0.1
    for _ in range(ROUNDS):
        expected = 0.0
        for group in range(groups):
            changed[group] = rate * odds[group] / (rate * odds[group] + 1 - rate)
            expected += changed[group]
        rate = expected / (tested + STEADY_GROUPS)
    weights = np.zeros(len(seen))
    for group in range(groups):
        # A chance under a half forgets nothing, so that luck does not wear steady counts away.
        changed[group] = changed[group] if changed[group] > 0.5 else 0.0
        total = 0.0
        for row in range(bounds[group], bounds[group + 1]):
            total += seen[row, COUNT]
        for row in range(bounds[group], bounds[group + 1]):
            weights[row] = total * recent[row] if changed[group] else seen[row, COUNT]
    return weights, changed


@njit(cache=True)
def _within(seen: np.ndarray, row: int, latest: float, fade: int) -> float:
    if seen[row, COUNT] == 0:
        return 0.0
    gap = int(min(latest - seen[row, LAST], LONGEST_GAP))
    return min(seen[row, RECENT + fade] * FADED[gap, fade], seen[row, COUNT])


@njit(cache=True)
def _since(seen: np.ndarray, row: int, trial: float) -> float:
    """The least that can have been counted after a trial: earlier counts have faded by then."""
    count = seen[row, COUNT]
    if count == 0 or seen[row, LAST] <= trial:
        return 0.0
    least = count if seen[row, FIRST] > trial else min(count, 1.0)
    for fade in range(TIMING - RECENT):
        left = FADED[int(min(np.ceil(seen[row, LAST] - trial), LONGEST_GAP)), fade]
        least = max(least, (seen[row, RECENT + fade] - count * left) / (1 - left))
    return min(least, count)


def closed_links(links: Links, seen: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each link, one that shows what it now comes to, or OPEN.

    When a move that used to enter a state now stays put, and nobody has entered that state since,
    the older ways into it are taken to be shut too. Otherwise a plan would try each in turn, or
    wait beside a shut door to slip through it.
    """
    count, stays = seen[:, COUNT], links.origin == links.target
    instead = np.full(len(count), OPEN)
    if not len(stopped := np.flatnonzero(stays & (weights > count))):
        return instead
    entered = np.full(links.states, -np.inf)
    moves = np.flatnonzero(~stays & (count > 0))
    np.maximum.at(entered, links.target[moves], seen[moves, LAST])
    witness = np.full(links.states, OPEN)
    for stay in stopped:
        rows = slice(*links.bounds[links.pair[stay] :][:2])
        state = links.target[rows][(count[rows] - weights[rows]).argmax()]
        if 2 * weights[stay] > weights[rows].sum() and entered[state] < seen[stay, LAST]:
            witness[state] = stay
    instead[moves] = witness[links.target[moves]]
    return instead
