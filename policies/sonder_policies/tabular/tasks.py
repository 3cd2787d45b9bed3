"""Who has the same rewards and endings, and what each such group expects of every link."""

from typing import NamedTuple

import numpy as np

from sonder_envs.jit import jit
from sonder_policies.tabular.differences import ENDED, PASSED, endings_conflict
from sonder_policies.tabular.evidence import COUNT, Links, Reports, tally
from sonder_policies.tabular.forgetting import current_weights

# Two agents' means conflict if they are apart by this many standard errors each.
ERRORS = 4.0
ROUNDING = 1e-9
LEAST_MAJORITY = 3
# To look for a change, a link's outcomes are told apart by ending, and by a reward above the mean.
KINDS = 4


class Payoffs(NamedTuple):
    """For each link."""

    reward: np.ndarray
    ending: np.ndarray  # the chance that the trial ends


class Tasks:
    """`groups` lists the agents of each task, the largest first."""

    def __init__(self, links: Links, reports: Reports, main_camp: np.ndarray) -> None:
        self.links, self.reports = links, reports
        sums, self.marks, varies = _survey(links, reports)
        count, reward, endings, ending_reward = sums.T
        self.everyone = Payoffs(reward / count, endings / count)
        goes_on = count - endings > ROUNDING * count
        self.passing_reward = np.divide(
            reward - ending_reward, count - endings, out=reward / count, where=goes_on
        )
        # Nearly always, all who took a link saw the same of it. Only the rest need any thought.
        self.varied = np.flatnonzero(varies)
        self.conflict = endings_conflict(self.marks)
        if len(self.varied):
            kept = np.flatnonzero(varies[reports.link])
            self.on_varied = Reports(
                kept.searchsorted(reports.bounds),
                self.varied.searchsorted(reports.link[kept]).astype(np.int32),
                *(column[kept] for column in reports[2:]),
            )
            for values in (self.on_varied.reward, self.on_varied.terminated.astype(float)):
                self.conflict |= _means_conflict(self.on_varied, values, len(self.varied))
        groups = _group(self.conflict, self.marks >= ENDED, main_camp)
        self.groups = sorted(
            (g for each in groups for g in self._searchers(each)), key=len, reverse=True
        )

    def payoffs(self, group: np.ndarray, discount: float) -> Payoffs:
        reward, ending = self.everyone.reward.copy(), self.everyone.ending.copy()
        if len(self.varied):
            seen, *own = self._current(group)
            reward[self.varied[seen]], ending[self.varied[seen]] = own
        if len(self.groups) > 1:
            self._fill_in(group, Payoffs(reward, ending), discount)
        return Payoffs(reward, ending)

    def _searchers(self, group: np.ndarray) -> list[np.ndarray]:
        """Agents that have found no goal cannot have one in common once they have tried everything
        between them. Each may have walked over the others'."""
        if len(group) == 1 or not self._has_found_nothing(group):
            return [group]
        tried = np.zeros((self.links.states, self.links.actions), bool)
        tried.ravel()[self.links.pair[self._taken(group)]] = True
        is_done = tried[self.marks[group].any(axis=0)].all()
        return list(group[:, None]) if is_done else [group]

    def _has_found_nothing(self, group: np.ndarray) -> bool:
        rewards = (self.reports.reward[self.reports.of(agent)] for agent in group)
        return self.marks[group].max() < ENDED and all((each < 0).all() for each in rewards)

    def _taken(self, group: np.ndarray) -> np.ndarray:
        taken = np.zeros(len(self.links.pair), bool)
        for agent in group:
            taken[self.reports.link[self.reports.of(agent)]] = True
        return taken

    def _current(self, group: np.ndarray) -> tuple[np.ndarray, ...]:
        """Which varied links the group took, and their rewards and endings as they now are."""
        reports = self.on_varied
        entries = np.concatenate([np.arange(*reports.bounds[n : n + 2]) for n in group])
        own = Reports(np.array([0, len(entries)]), *(column[entries] for column in reports[1:]))
        is_high = own.reward > self.everyone.reward[self.varied[own.link]]
        kind = (own.link * KINDS + 2 * own.terminated + is_high).astype(np.int32)
        seen = tally(own._replace(link=kind), np.array([0]), KINDS * len(self.varied))
        weights, _ = current_weights(np.arange(len(self.varied) + 1) * KINDS, seen)
        weight = own.times * weights[kind] / seen[kind, COUNT]
        total, reward, ending = (
            np.bincount(own.link, weight * term, len(self.varied))
            for term in (1, own.reward, own.terminated)
        )
        taken = total > 0
        return taken, reward[taken] / total[taken], ending[taken] / total[taken]

    def _fill_in(self, group: np.ndarray, payoffs: Payoffs, discount: float) -> None:
        """Where only agents with other tasks went, takes their costs and none of their prizes."""
        (reward, ending), target = payoffs, self.links.target
        taken = self._taken(group)
        ordinary = reward[taken & (ending < 1)]
        best_ordinary = ordinary.max() if len(ordinary) else 0.0
        marks = np.bitwise_or.reduce(self.marks[group])
        others = ~taken
        reward[others] = np.minimum(self.passing_reward[others], best_ordinary)
        ending[others] = 0
        # Nobody knows what lies beyond another's goal, and unknown would be worth 0.
        beyond = others & (np.bitwise_or.reduce(self.marks) == ENDED)[target]
        reward[beyond] += discount * min(best_ordinary, 0) / (1 - discount)
        ending[beyond] = 1
        ended = taken & (marks == ENDED)[target]
        if ended.any():
            prizes = np.bincount(target[ended], reward[ended], len(marks))
            ways_in = np.bincount(target[ended], minlength=len(marks))
            into = others & (ways_in > 0)[target] & (self.links.origin != target)
            reward[into], ending[into] = prizes[target[into]] / ways_in[target[into]], 1
        elif self._has_found_nothing(group):
            # Its own goal, if it has one, is in a state that it has yet to enter.
            ending[(marks == 0)[target]] = 1


def _group(conflict: np.ndarray, ends: np.ndarray, main_camp: np.ndarray) -> list[np.ndarray]:
    """Agents whose trials ended in the same state, and who conflict nowhere, have one task.

    With no evidence either way, agents are taken to have one task only if that is the team's way:
    if a majority is left once the groups with the most conflicts are set aside. Agents outside the
    main camp are set aside first, since what they report is in doubt.
    """
    agents = len(conflict)
    if not conflict.any():
        return [np.arange(agents)]
    ends = ends[:, ends.any(axis=0)].astype(np.float32)
    agree, label = ends @ ends.T > 0, np.arange(agents)
    for agent, other in zip(*np.nonzero(np.tril(agree & ~conflict, -1)), strict=True):
        if label[agent] != label[other]:
            ours, theirs = label == label[agent], label == label[other]
            if not conflict[np.ix_(ours, theirs)].any():
                label[ours] = label[other]
    same = label[:, None] == label
    opposed = same.astype(np.float32) @ conflict.astype(np.float32) @ same.astype(np.float32) > 0
    calm = np.isin(np.arange(agents), main_camp) | (2 * len(main_camp) <= agents)
    while (opponents := (opposed & calm).sum(axis=1) * calm).any() and 2 * calm.sum() > agents:
        calm &= opponents < opponents.max()
    if calm.sum() >= LEAST_MAJORITY and 2 * calm.sum() > agents and ends[calm].any():
        label[np.isin(label, label[calm])] = label[calm][0]
    return [np.flatnonzero(label == each) for each in np.unique(label)]


def _means_conflict(reports: Reports, values: np.ndarray, links: int) -> np.ndarray:
    """Whose mean on some link is beyond the noise from whose: (agents, agents)."""
    agent = np.repeat(np.arange(reports.agents), np.diff(reports.bounds))
    cells, cell = np.unique(reports.link * np.int64(reports.agents) + agent, return_inverse=True)
    link, agent = np.divmod(cells, reports.agents)
    count = np.bincount(cell, reports.times)
    mean = np.bincount(cell, reports.times * values) / count
    squares = np.bincount(reports.link, reports.times * (values - mean[cell]) ** 2, links)
    repeats = np.bincount(link, np.maximum(count - 1, 0), links)
    # Noise is what one agent sees vary. A link with few repeats leans on that of the others.
    usual = squares.sum() / repeats.sum() if repeats.any() else values.var()
    variance = (squares + ERRORS**2 * usual) / (repeats + ERRORS**2)
    margin = ERRORS * np.sqrt(variance[link] / count) + ROUNDING * np.abs(mean)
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


@jit()
def _survey(links: Links, reports: Reports) -> tuple[np.ndarray, ...]:
    """Each link's count, rewards, endings and rewards at endings; each agent's `arrivals`; and
    whether a link's reward or ending varies."""
    size, agents = len(links.pair), len(reports.bounds) - 1
    sums, varies, example = np.zeros((size, 4)), np.zeros(size, np.bool_), np.zeros((size, 2))
    marks = np.zeros((agents, (len(links.bounds) - 1) // links.actions), np.uint8)
    for agent in range(agents):
        for entry in range(reports.bounds[agent], reports.bounds[agent + 1]):
            link, times = reports.link[entry], reports.times[entry]
            reward, ended = reports.reward[entry], reports.terminated[entry]
            if sums[link, 0] == 0:
                example[link, 0], example[link, 1] = reward, ended
            varies[link] |= (example[link, 0] != reward) | (example[link, 1] != ended)
            sums[link, 0] += times
            sums[link, 1] += times * reward
            sums[link, 2] += times * ended
            sums[link, 3] += times * reward * ended
            marks[agent, links.target[link]] |= ENDED if ended else PASSED
    return sums, marks, varies
