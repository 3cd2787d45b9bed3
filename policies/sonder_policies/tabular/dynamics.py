"""Who faces the same dynamics, and where.

A **camp** is a set of agents none of whom differs from the rest of it anywhere. Comparing an agent
with a camp's pooled counts has more power than comparing it with each member, and takes time in
proportion to the team and not to its square.
"""

import numpy as np

from sonder_envs.jit import jit
from sonder_policies.tabular.evidence import COUNT, Links, Reports, split_term, tally
from sonder_policies.tabular.noise import Prior
from sonder_policies.tabular.shortcuts import claims_shortcuts
from sonder_policies.tabular.timing import FIRST, LAST

# The log odds at which an agent leaves a camp, beyond those of picking it from the team.
DOUBT = 6.0
# Far less is needed that an agent differs nearly wherever it was compared: that finding is not
# the luckiest of many zones, and it can rest on the few moves that two agents have in common.
DOUBT_THROUGHOUT = 1.0
CERTAIN = 30.0
# The shares of the pairs in a zone in which a peer may differ.
SHARES = (0.01, 0.1, 0.7)
SUSPECT = 30.0
LARGEST_ZONE = 128
# Another camp's counts start to weigh at this chance that it agrees in the zone.
LEAST_CHANCE = 0.5
ROUNDS = 10


def find_camps(links: Links, reports: Reports, prior: Prior) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each camp's agents and its tally, the largest first."""
    limit = DOUBT + np.log(reports.agents)
    spans = np.array([_span(reports.timing[reports.of(n)]) for n in range(reports.agents)])
    at_once = (spans[:, 0] <= spans[:, 1, None]) & (spans[:, 0, None] <= spans[:, 1])

    def doubt(agent: int, camp: np.ndarray, pooled: np.ndarray, is_member: bool) -> float:
        own = tally(reports, np.array([agent]), len(pooled))
        together = int(np.count_nonzero(at_once[agent, camp])) > is_member
        odds = _odds(links, own, pooled, is_member, True, together, prior)
        return _doubt(links, odds)

    apart = claims_shortcuts(links, reports)
    camps, waiting = [], np.flatnonzero(~apart)
    while len(waiting):
        camp = waiting
        while True:
            pooled = tally(reports, camp, len(links.pair))
            doubts = np.array(
                [doubt(n, camp, pooled, True) for n in camp.tolist() if len(camp) > 1]
            )
            if not (doubted := np.count_nonzero(doubts > limit)):
                break
            # Those who differ make the others seem to, so only the worse half goes at a time.
            camp = np.sort(camp[np.argsort(-doubts, kind="stable")[(doubted + 1) // 2 :]])
        left = []
        for agent in waiting[~np.isin(waiting, camp)] if len(camp) < len(waiting) else ():
            if doubt(agent, camp, pooled, False) > limit:
                left.append(agent)
            else:
                camp = np.sort(np.append(camp, agent))
                pooled = tally(reports, camp, len(links.pair))
        camps.append((camp, pooled))
        waiting = np.array(left, int)
    camps += [(own, tally(reports, own, len(links.pair))) for own in np.argwhere(apart).copy()]
    return sorted(camps, key=lambda camp: -len(camp[0]))


def trust_in(links: Links, ours: np.ndarray, theirs: np.ndarray, prior: Prior) -> np.ndarray:
    """The weight that one camp gives to another's counts in each state, from their tallies.

    A state's zone is what lies within two moves of it. The prior that a zone agrees is the share
    of zones that do, and it alone decides where the camps have no experience in common.
    """
    odds = _odds(links, ours, theirs, False, False, True, prior).reshape(-1, links.actions)
    known = ours[:, COUNT] + theirs[:, COUNT] > 0
    states = links.states
    edges = np.unique(links.origin[known] * states + links.target[known])
    origin, target = np.divmod(edges[edges // states != edges % states], states)
    degree = np.maximum(np.bincount(origin, minlength=states), 1)
    evidence = [np.zeros(states)]
    for share in SHARES[1:]:
        own = np.log1p(share * (odds - 1)).sum(axis=1)
        near = np.bincount(origin, own[target], states)
        evidence.append(own + near + np.bincount(origin, (near / degree)[target], states))
    likelihood = np.exp(evidence - np.max(evidence, axis=0))
    compared = likelihood[:, (odds != 1).any(axis=1)]
    mix = np.full((len(likelihood), 1), 1 / len(likelihood))
    for _ in range(ROUNDS):
        zones = (mix * compared / (mix * compared).sum(axis=0)).sum(axis=1, keepdims=True)
        mix = (zones + 1) / (zones + 1).sum()
    chance = mix[0] * likelihood[0] / (mix * likelihood).sum(axis=0)
    return np.maximum(chance - LEAST_CHANCE, 0) / (1 - LEAST_CHANCE)


def _span(timing: np.ndarray) -> tuple[float, float]:
    return timing[:, FIRST].min(initial=np.inf), timing[:, LAST].max(initial=-np.inf)


@jit()
def _odds(
    links: Links,
    ours: np.ndarray,
    theirs: np.ndarray,
    among_them: bool,
    excuses: bool,
    together: bool,
    prior: Prior,
) -> np.ndarray:
    """For each pair, the Bayes factor that two tallies have different dynamics there.

    With `excuses`, a move that is blocked for one side and open for the other is taken for a change
    in the world, unless they were active `together` and the order of events tells against it.
    """
    bounds, target = links.bounds, links.target
    odds = np.ones(len(bounds) - 1)
    # When each side last entered each state.
    entered = np.full((2, len(odds) // links.actions), -np.inf)
    for row in range(len(target) * excuses):
        if links.origin[row] != target[row]:
            if ours[row, COUNT] > 0:
                entered[0, target[row]] = max(entered[0, target[row]], ours[row, LAST])
            if theirs[row, COUNT] > among_them * ours[row, COUNT]:
                entered[1, target[row]] = max(entered[1, target[row]], theirs[row, LAST])
    for pair in range(len(odds)):
        rows = range(bounds[pair], bounds[pair + 1])
        evidence, outcomes, our_total, their_total = 0.0, 0, 0.0, 0.0
        for row in rows:
            our = ours[row, COUNT]
            their = max(theirs[row, COUNT] - among_them * our, 0.0)
            evidence += split_term(our, their, prior.each)
            outcomes += our + their > 0
            our_total, their_total = our_total + our, their_total + their
        if our_total == 0 or their_total == 0:
            continue
        # One more outcome than was seen, or agreeing on the only one would be no evidence.
        total = max((outcomes + 1) * prior.each, prior.total[pair % links.actions])
        evidence -= split_term(our_total, their_total, total)
        odds[pair] = np.exp(min(evidence, CERTAIN))
        if not excuses or evidence <= 0:
            continue
        most, least, highest, lowest = bounds[pair], bounds[pair], 0.0, 0.0
        for row in rows:
            our = ours[row, COUNT]
            lead = our / our_total - (theirs[row, COUNT] - among_them * our) / their_total
            if lead > highest:
                most, highest = row, lead
            if lead < lowest:
                least, lowest = row, lead
        our_other, their_other = (
            ours[least, COUNT],
            theirs[most, COUNT] - among_them * ours[most, COUNT],
        )
        if target[most] == pair // links.actions:
            sides = ours[most], our_other, entered[0, target[least]], theirs[least], their_other
        elif target[least] == pair // links.actions:
            sides = theirs[least], their_other, entered[1, target[most]], ours[most], our_other
        else:
            continue
        if _could_be_a_change(*sides, together):
            odds[pair] = 1.0
    return odds


@jit()
def _could_be_a_change(
    stays: np.ndarray,
    stayer_moved: float,
    stayer_entered: float,
    moves: np.ndarray,
    mover_stayed: float,
    together: bool,
) -> bool:
    """From the tally's rows of one side's staying put and the other's moving, how often each side
    saw the other's outcome, and when the first last entered the state that the other moved to."""
    if stayer_moved == 0 and stayer_entered > -np.inf:
        # It got there by another way, so this one can only have shut with that, afterwards.
        return max(stayer_entered, moves[LAST]) <= stays[FIRST]
    if not together:
        return True
    if moves[LAST] >= stays[LAST] and mover_stayed == 0:
        return False  # A way that opened would first have been found shut.
    is_nested = (stays[FIRST] - moves[FIRST]) * (stays[LAST] - moves[LAST]) < 0
    return stayer_moved > 0 or not is_nested


@jit()
def _doubt(links: Links, odds: np.ndarray) -> float:
    """The log odds of a difference: scattered over the task, or in a zone.

    Zones are grown outward from each state in which a pair looks different.
    """
    actions, bounds, target = links.actions, links.bounds, links.target
    states = len(odds) // actions
    evidence, overall = np.zeros((states, len(SHARES))), np.zeros(len(SHARES))
    is_suspect = np.zeros(states, np.bool_)
    for state in range(states):
        for index, share in enumerate(SHARES):
            factor = 1.0
            for pair in range(state * actions, (state + 1) * actions):
                factor = min(max(factor * (1 + share * (odds[pair] - 1)), 1e-200), 1e200)
                is_suspect[state] |= odds[pair] > SUSPECT
            evidence[state, index] = np.log(factor) if factor != 1 else 0.0
            overall[index] += evidence[state, index]
    doubt = overall[-1] + DOUBT - DOUBT_THROUGHOUT
    for total in overall:
        doubt = max(doubt, total)
    zone, grown_from = np.empty(LARGEST_ZONE, np.int64), np.full(states, -1)
    for centre in range(states):
        if not is_suspect[centre]:
            continue
        zone[0], grown_from[centre], size, taken = centre, centre, 1, 0
        totals = np.full(len(SHARES), -np.log(states))
        while taken < size:
            state, taken = zone[taken], taken + 1
            for index in range(len(SHARES)):
                totals[index] += evidence[state, index]
                doubt = max(doubt, totals[index])
            for row in range(bounds[state * actions], bounds[(state + 1) * actions]):
                if grown_from[target[row]] != centre and size < LARGEST_ZONE:
                    zone[size], grown_from[target[row]], size = target[row], centre, size + 1
    return doubt
