"""Who has the same rewards and endings, and what each such group expects of every link."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from sonder_envs.jit import jit
from sonder_policies.tabular.differences import ENDED, PASSED, endings_conflict
from sonder_policies.tabular.evidence import COUNT, Links, Reports, tally
from sonder_policies.tabular.forgetting import current_weights
from sonder_policies.tabular.grouping import Group, group_by_task
from sonder_policies.tabular.noise import ERRORS, ROUNDING, means_conflict, reward_noise, shrunk

# To look for a change, a link's outcomes are told apart by ending, and by a reward above the mean.
KINDS = 4


class Payoffs(NamedTuple):
    """For each link."""

    reward: np.ndarray
    ending: np.ndarray  # the chance that the trial ends


class Tasks:
    """`groups` has the agents of each task, the largest first. `masked` is (agents, pairs)."""

    def __init__(
        self, links: Links, reports: Reports, main_camp: np.ndarray, masked: np.ndarray | None
    ) -> None:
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
                self.conflict |= means_conflict(self.on_varied, values, len(self.varied))
        most_vary = 2 * len(self.varied) > np.count_nonzero(goes_on & (count > 1))
        self.noise = reward_noise(reports) if most_vary else 0.0
        if masked is not None:
            self.conflict |= _masks_conflict(links, reports, masked)
        moving = self.passing_reward[goes_on & (links.origin != links.target)]
        self.usual = float(np.median(moving)) if len(moving) else 0.0
        self.places, goals = self._goals(endings, ending_reward)
        region = _regions(links)[self.places] if len(self.places) > 1 else self.places
        groups = group_by_task(self.conflict, goals, region, main_camp)
        self.groups = sorted(
            (g for each in groups for g in self._searchers(each)), key=lambda g: -len(g.agents)
        )

    def usable(self, group: Group) -> np.ndarray:
        """For each link, whether the group plans on it."""
        usable = np.ones(len(self.links.bounds) - 1, bool)
        if len(group.avoids):
            usable[self.links.pair[self._taken(group.avoids)]] = False
            usable[self.links.pair[self._taken(group.agents)]] = True
        return usable[self.links.pair]

    def endings(self, group: Group) -> np.ndarray:
        """For each state, whether the trials of the group's sources have always ended there, and
        never begun."""
        endings = np.bitwise_or.reduce(self.marks[group.sources]) == ENDED
        endings[self.links.origin[self._taken(group.sources)]] = False
        return endings

    def unseen_goals(self, agent: int) -> np.ndarray:
        return self.places[self.marks[agent, self.places] == 0]

    def payoffs(self, group: Group, discount: float) -> Payoffs:
        reward, ending = self.everyone.reward.copy(), self.everyone.ending.copy()
        if len(self.varied):
            seen, *own = self._current(group.sources)
            reward[self.varied[seen]], ending[self.varied[seen]] = own
        if self.noise:
            self._steady(group, reward, ending)
        if len(group.sources) < self.reports.agents:
            self._fill_in(group, Payoffs(reward, ending), discount)
        return Payoffs(reward, ending)

    def _goals(self, endings: np.ndarray, ending_reward: np.ndarray) -> tuple[np.ndarray, ...]:
        """The states that are anybody's goal, and whose they are: (agents, such states).

        A goal is an ending that pays more than a usual move, or that stops moves from costing.
        One that is far below the best of anybody who reached it, such as a pit or a way out, may be
        common to many tasks, and is nobody's goal.
        Where no ending is a goal, it is any state that pays more than usual, and more than nothing.
        """
        target, states = self.links.target, self.links.states
        count = np.bincount(target, endings, states)
        places = np.flatnonzero(count)
        gain = np.bincount(target, ending_reward, states)[places] / count[places] - self.usual
        gain = (gain + max(-self.usual, 0) / 2) * (self.marks[:, places] >= ENDED)
        if (gain > ROUNDING).any():
            goals = gain > ROUNDING
            goals &= ~(goals & (2 * gain < gain.max(axis=1, keepdims=True))).any(axis=0)
            return places[goals.any(axis=0)], goals[:, goals.any(axis=0)]
        reports, goals = self.reports, np.zeros_like(self.marks, bool)
        is_paid = reports.reward > (least := max(self.usual, 0) + ROUNDING)
        if self.noise:
            margin = ERRORS * np.sqrt(self.noise / np.bincount(reports.link, reports.times))
            is_paid &= (self.everyone.reward > least + margin)[reports.link]
        paid = np.flatnonzero(is_paid)
        goals[reports.bounds.searchsorted(paid, "right") - 1, target[reports.link[paid]]] = True
        return np.flatnonzero(goals.any(axis=0)), goals[:, goals.any(axis=0)]

    def _searchers(self, group: Group) -> list[Group]:
        """Agents that have found no goal cannot have one in common once they have tried everything
        between them. Each may have walked over the others'."""
        if len(group.agents) == 1 or not self._has_found_nothing(group.sources):
            return [group]
        tried = np.zeros((self.links.states, self.links.actions), bool)
        tried.ravel()[self.links.pair[self._taken(group.agents)]] = True
        is_done = tried.any() and tried[self.marks[group.agents].any(axis=0)].all()
        return [Group(n, n, group.avoids) for n in group.agents[:, None]] if is_done else [group]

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

    def _steady(self, group: Group, reward: np.ndarray, ending: np.ndarray) -> None:
        """Takes the luck out of the rewards of the moves that end no trial. One that plainly
        differs from the usual needs no help, and would make the luck of the rest look real."""
        count = tally(self.reports, group.sources, len(reward))[:, COUNT]
        is_usual = count * (reward - self.usual) ** 2 < ERRORS**2 * self.noise
        if np.count_nonzero(unsure := (count > 0) & (ending == 0) & is_usual) > 1:
            reward[unsure] = shrunk(reward[unsure], self.noise / count[unsure])

    def _fill_in(self, group: Group, payoffs: Payoffs, discount: float) -> None:
        """Where only agents with other tasks went, takes their costs and none of their prizes."""
        (reward, ending), target = payoffs, self.links.target
        taken = self._taken(group.sources)
        ordinary = reward[taken & (ending < 1)]
        best_ordinary = min(ordinary.max(), max(self.usual, 0)) if len(ordinary) else 0.0
        marks = np.bitwise_or.reduce(self.marks[group.sources])
        others = ~taken
        reward[others] = np.minimum(self.passing_reward[others], best_ordinary)
        ending[others] = 0
        # Nobody knows what lies beyond another's goal, and unknown would be worth 0.
        shunned = np.bitwise_or.reduce(self.marks) == ENDED
        shunned &= ~self.marks[group.avoids].any(axis=0)
        beyond = others & shunned[target]
        reward[beyond] += discount * min(best_ordinary, 0) / (1 - discount)
        ending[beyond] = 1
        ended = taken & (marks == ENDED)[target]
        if ended.any():
            prizes = np.bincount(target[ended], reward[ended], len(marks))
            ways_in = np.bincount(target[ended], minlength=len(marks))
            into = others & (ways_in > 0)[target] & (self.links.origin != target)
            reward[into], ending[into] = prizes[target[into]] / ways_in[target[into]], 1
        elif self._has_found_nothing(group.sources):
            # Its own goal, if it has one, is in a state that it has yet to enter.
            ending[(marks == 0)[target]] = 1


def _regions(links: Links) -> np.ndarray:
    """For each state, a number that it shares with all that known moves join it to."""
    by_state = np.ones(len(links.target)), links.target, links.bounds[:: links.actions].copy()
    return connected_components(csr_array(by_state, (links.states,) * 2), directed=False)[1]


def _masks_conflict(links: Links, reports: Reports, masked: np.ndarray) -> np.ndarray:
    """Who took an action that whom was not allowed: (agents, agents)."""
    pairs = (links.pair[reports.link[reports.of(agent)]] for agent in range(reports.agents))
    conflict = np.array([masked[:, own].any(axis=1) for own in pairs])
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
