"""Moves that cannot be undone, which is how a false report shows where nobody can check it."""

from itertools import permutations

import numpy as np

from sonder_policies.tabular.evidence import COUNT, Links, Reports


def is_corroborated(links: Links, ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """For each pair, whether their every move from it is between states known to be neighbours.

    A camp that is wrong somewhere may not bring in a shortcut on its word alone, so we must have
    made that step, or one of us the step back.
    """
    step, back = _steps(links)
    we_saw, they_saw = ours[:, COUNT] > 0, theirs[:, COUNT] > 0
    known = np.isin(step, np.append(step[we_saw], back[we_saw | they_saw]))
    return np.bincount(links.pair, they_saw & ~known, len(links.bounds) - 1) == 0


def claims_shortcuts(links: Links, reports: Reports) -> np.ndarray:
    """For each agent, whether it reports more one-way moves into one state than there are actions.

    That tells against it only if most moves can be undone, and most agents report no such thing.
    """
    step, back = _steps(links)
    claims = np.zeros(reports.agents, bool)

    def has_funnel(taken: np.ndarray) -> bool:
        steps = np.sort(step[taken])
        ways_in = np.bincount(steps[np.diff(steps, prepend=-1) > 0] % links.states)
        return ways_in.max(initial=0) > links.actions

    if not has_funnel(step != back):
        return claims
    one_way = ~np.isin(step, back)
    if 2 * one_way.sum() < len(one_way):
        for agent in range(reports.agents):
            own = reports.link[reports.of(agent)]
            claims[agent] = has_funnel(own[one_way[own]])
    return claims & (2 * claims.sum() <= np.count_nonzero(np.diff(reports.bounds)))


def _steps(links: Links) -> list[np.ndarray]:
    """For each link, a number for its two states, and that of a step the other way."""
    return [a * links.states + b for a, b in permutations((links.origin, links.target))]
