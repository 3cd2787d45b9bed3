"""How much outcomes and rewards vary by chance, so that luck is not taken for a finding."""

from typing import NamedTuple

import numpy as np

from sonder_envs.jit import jit
from sonder_policies.tabular.evidence import PRIOR, Links, Reports

# Two agents' means conflict if they are apart by this many standard errors each.
ERRORS = 4.0
ROUNDING = 1e-9


class Prior(NamedTuple):
    """A Dirichlet prior on where an action leads."""

    each: float  # of one outcome
    total: np.ndarray  # (actions,): the least sum over all outcomes, seen or not


@jit()
def outcome_prior(links: Links, reports: Reports) -> Prior:
    """The more seldom an agent sees one action go two ways, the smaller it is, and the more it
    means that two agents do. A total of t expects two tries to go two ways at odds of t to 1."""
    varied, repeated = 0, 0
    alike, unlike = np.ones(links.actions), np.zeros(links.actions)
    count, tries = np.zeros(len(links.pair)), np.zeros(len(links.bounds) - 1)
    for agent in range(len(reports.bounds) - 1):
        own = range(reports.bounds[agent], reports.bounds[agent + 1])
        for entry in own:
            link = reports.link[entry]
            varied += count[link] == 0 and tries[links.pair[link]] > 0
            count[link] += reports.times[entry]
            tries[links.pair[link]] += reports.times[entry]
        for entry in own:
            pair = links.pair[reports.link[entry]]
            if tries[pair] == 0:
                continue
            same = 0.0
            for link in range(links.bounds[pair], links.bounds[pair + 1]):
                same += count[link] * max(count[link] - 1, 0)
                repeated += count[link] > 1
                count[link] = 0
            if tries[pair] > 1:
                same /= tries[pair] * (tries[pair] - 1)
                alike[pair % links.actions] += same
                unlike[pair % links.actions] += 1 - same
            tries[pair] = 0
    return Prior(min(PRIOR, (varied + 1) / (varied + repeated + 1)), unlike / alike)


def reward_noise(reports: Reports) -> float:
    """The variance of the reward of a move that ends no trial, or 0 unless most such vary."""
    kept = ~reports.terminated
    times, reward = reports.times[kept], reports.reward[kept]
    cell = np.unique(_cells(reports)[kept], return_inverse=True)[1]
    count = np.bincount(cell, times)
    deviation = reward - np.bincount(cell, times * reward)[cell] / count[cell]
    noisy = np.unique(cell[np.abs(deviation) > ROUNDING * np.abs(reward)])
    if 2 * len(noisy) <= np.count_nonzero(count > 1):
        return 0.0
    return float(times @ deviation**2 / max(np.maximum(count - 1, 0).sum(), 1))


def shrunk(means: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Draws noisy means toward their common one, by as much as noise explains their spread.

    Otherwise the luckiest loop would seem to pay for ever. This is the empirical Bayes estimate,
    with DerSimonian and Laird's variance of the true means.
    """
    weight = 1 / variances
    common = np.average(means, weights=weight)
    # Never quite none, which would make all moves tie.
    excess = max(weight @ (means - common) ** 2 - (len(means) - 1), 1)
    spread = excess / (weight.sum() - np.average(weight, weights=weight))
    return common + (means - common) * spread / (spread + variances)


def means_conflict(reports: Reports, values: np.ndarray, links: int) -> np.ndarray:
    """Whose mean on some link is beyond the noise from whose: (agents, agents)."""
    cells, cell = np.unique(_cells(reports), return_inverse=True)
    link, agent = np.divmod(cells, reports.agents)
    count = np.bincount(cell, reports.times)
    mean = np.bincount(cell, reports.times * values) / count
    deviation = np.abs(values - mean[cell])
    squares = np.bincount(reports.link, reports.times * deviation**2, links)
    repeats = np.bincount(link, np.maximum(count - 1, 0), links)
    # A link with few repeats leans on that of the others.
    usual = squares.sum() / repeats.sum() if repeats.any() else values.var()
    variance = (squares + ERRORS**2 * usual) / (repeats + ERRORS**2)
    margin = ERRORS * np.sqrt(variance[link] / count) + ROUNDING * np.abs(mean)
    # One rare event, such as a chance ending, moves a mean of few by many standard errors.
    margin += deviation.max() / count
    lowest = np.full(links, np.inf)
    np.minimum.at(lowest, link, mean + margin)
    bounds = link.searchsorted(np.arange(links + 1))
    conflict = np.zeros((reports.agents,) * 2, bool)
    is_high = mean - margin > lowest[link]
    for high in np.unique(agent[is_high]):
        own = np.flatnonzero(is_high & (agent == high))
        sizes = np.diff(bounds)[link[own]]
        rivals = np.arange(sizes.sum()) + np.repeat(bounds[link[own] + 1] - sizes.cumsum(), sizes)
        below = mean[rivals] + margin[rivals] < np.repeat(mean[own] - margin[own], sizes)
        conflict[high, agent[rivals[below]]] = True
    return conflict | conflict.T


def _cells(reports: Reports) -> np.ndarray:
    """For each entry, a number for its link and its agent. Noise is what varies within one."""
    agent = np.repeat(np.arange(reports.agents), np.diff(reports.bounds))
    return reports.link * np.int64(reports.agents) + agent
