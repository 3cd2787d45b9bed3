"""Forgetting that follows the evidence: old counts go only where recent ones contradict them."""

import numpy as np

from sonder_envs.jit import jit
from sonder_policies.tabular.evidence import COUNT, PRIOR, Links, split_term
from sonder_policies.tabular.timing import FADED, FIRST, LAST, LONGEST_GAP, RECENT, SINCE, TIMING

# The world is taken to be steady, as if this many more groups had been seen not to change.
STEADY_GROUPS = 20
ROUNDS = 8
# Keeping what is no longer true costs more than dropping some of what is.
LEAST_ODDS = 0.5
CLEAR = 4.0
CERTAIN = 40.0
OPEN = -1
# Fewer failures to enter a state could be slips against a wall.
LEAST_FAILURES = 2.5
# What is left of a link that is only inferred to be shut, in case it is the only way.
AJAR = 0.02


@jit()
def current_weights(bounds: np.ndarray, seen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How much of each row's count still holds, and whether each group has changed.

    Group g is the rows of the tally `seen` from `bounds[g]` to `bounds[g + 1]`: the outcomes of
    one thing. The prior chance of a change is the share of groups that changed, so a restless
    world needs less proof than a steady one.
    """
    groups = len(bounds) - 1
    recent, odds = np.zeros(len(seen)), np.zeros(groups)
    totals, tested = np.zeros(groups), 0
    for group in range(groups):
        first, stop = bounds[group], bounds[group + 1]
        for row in range(first, stop):
            totals[group] += seen[row, COUNT]
        tested += totals[group] > 1
        if stop - first > 1:
            odds[group] = _likeliest_change(seen[first:stop], totals[group], recent[first:stop])
    rate = 0.1
    for _ in range(ROUNDS):
        expected = 0.0
        for factor in odds:
            expected += rate * factor / (rate * factor + 1 - rate)
        rate = min(expected / (tested + STEADY_GROUPS), 0.5)
    weights, changed = np.empty(len(seen)), np.zeros(groups, np.bool_)
    for group in range(groups):
        changed[group] = rate * odds[group] > LEAST_ODDS * (1 - rate)
        for row in range(bounds[group], bounds[group + 1]):
            weights[row] = totals[group] * recent[row] if changed[group] else seen[row, COUNT]
    return weights, changed


@jit()
def _likeliest_change(seen: np.ndarray, total: float, recent: np.ndarray) -> float:
    """The Bayes factor of a change in one group. `recent` gets the outcomes' shares since then.

    Either a window that ends at the latest trial differs from what came before it, or an outcome
    has stopped coming.
    """
    rows = range(len(seen))
    latest, earliest, outcomes, best = -np.inf, np.inf, 0, -np.inf
    for row in rows:
        if seen[row, COUNT] > 0:
            latest, earliest = max(latest, seen[row, LAST]), min(earliest, seen[row, FIRST])
            outcomes += 1
    if outcomes < 2 or earliest == latest:
        return 0.0
    for fade in range(TIMING - RECENT):
        evidence, size = 0.0, 0.0
        for row in rows:
            inside = _within(seen, row, latest, fade)
            evidence += split_term(inside, seen[row, COUNT] - inside, PRIOR)
            size += inside
        evidence -= split_term(size, max(total - size, 0.0), outcomes * PRIOR)
        if evidence > best:
            best = evidence
            for row in rows:
                recent[row] = _within(seen, row, latest, fade) / size
    # A window holds some of what came before the change, so a clear stop is the better account.
    to_beat = min(best, CLEAR)
    for gone in rows:
        if seen[gone, COUNT] == 0 or seen[gone, LAST] == latest:
            continue
        least, most = 0.0, 0.0
        for row in rows:
            least += _since(seen, row, seen[gone, LAST])
            most += seen[row, COUNT] * (seen[row, LAST] > seen[gone, LAST])
        size = max(least, min(seen[gone, SINCE], most))
        others = max(total - seen[gone, COUNT] - size, 0.0)
        evidence = split_term(others, size, PRIOR) - split_term(total - size, size, 2 * PRIOR)
        # The moment was picked from all the tries, and a rare outcome is often long unseen.
        evidence -= np.log(total)
        if evidence > to_beat:
            best, to_beat = max(best, evidence), evidence
            for row in rows:
                # Tries that are known of, and not placed, go by the outcomes' whole counts.
                placed = _since(seen, row, seen[gone, LAST])
                recent[row] = (
                    placed + (placed > 0) * (size - least) * seen[row, COUNT] / most
                ) / size
    return np.exp(min(best, CERTAIN))


@jit()
def _within(seen: np.ndarray, row: int, latest: float, fade: int) -> float:
    if seen[row, COUNT] == 0:
        return 0.0
    gap = int(min(latest - seen[row, LAST], LONGEST_GAP))
    return min(seen[row, RECENT + fade] * FADED[gap, fade], seen[row, COUNT])


@jit()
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


@jit()
def closed_links(links: Links, seen: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each link, one that shows what it now comes to, or OPEN.

    When a move that used to enter a state now stays put, and nobody has entered that state since,
    the older ways into it are taken to be shut too. Otherwise a plan would try each in turn, or
    wait beside a shut door to slip through it.
    """
    _, bounds, pair, origin, target = links
    states = (len(bounds) - 1) // links.actions
    entered, witness = np.full(states, -np.inf), np.full(states, OPEN)
    for link in range(len(pair)):
        if origin[link] != target[link] and seen[link, COUNT] > 0:
            entered[target[link]] = max(entered[target[link]], seen[link, LAST])
    for stay in range(len(pair)):
        if origin[stay] != target[stay] or weights[stay] <= seen[stay, COUNT]:
            continue
        lost, total = stay, 0.0
        for link in range(bounds[pair[stay]], bounds[pair[stay] + 1]):
            total += weights[link]
            if seen[link, COUNT] - weights[link] > seen[lost, COUNT] - weights[lost]:
                lost = link
        failures = _since(seen, stay, entered[target[lost]])
        if 2 * weights[stay] > total and failures >= LEAST_FAILURES:
            witness[target[lost]] = stay
    instead = np.full(len(pair), OPEN)
    for link in range(len(pair)):
        if origin[link] != target[link] and seen[link, COUNT] > 0:
            instead[link] = witness[target[link]]
    return instead
