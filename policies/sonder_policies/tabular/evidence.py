"""What a team observed in one run, arranged so that any of its agents can be pooled or compared.

A **pair** is a state and an action, and a **link** a pair and a state that it led to.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sonder_envs.jit import jit
from sonder_policies.tabular.experience import Experience
from sonder_policies.tabular.timing import FADED, FIRST, LAST, LONGEST_GAP, RECENT, SINCE, TIMING

COUNT = TIMING
"""A tally has a row for each thing that is counted: its timing, and then its count."""

# The Dirichlet prior of each outcome. Under 1, it expects most actions to have one main outcome.
PRIOR = 0.25
_STEPS = round(1 / PRIOR)
_LOG_GAMMA = np.array([math.inf, *(math.lgamma(n * PRIOR) for n in range(1, 4096))])


class Links(NamedTuple):
    """Pair p has the links from `bounds[p]` to `bounds[p + 1]`."""

    actions: int
    bounds: np.ndarray
    pair: np.ndarray
    origin: np.ndarray
    target: np.ndarray

    @property
    def states(self) -> int:
        return (len(self.bounds) - 1) // self.actions


class Reports(NamedTuple):
    """Agent i's transitions are those from `bounds[i]` to `bounds[i + 1]`."""

    bounds: np.ndarray
    link: np.ndarray
    reward: np.ndarray
    terminated: np.ndarray
    times: np.ndarray
    timing: np.ndarray

    @property
    def agents(self) -> int:
        return len(self.bounds) - 1

    def of(self, agent: int) -> slice:
        return slice(self.bounds[agent], self.bounds[agent + 1])


def by_run(experiences: Sequence[Experience]) -> Iterator[tuple[Links, Reports]]:
    *runs, states, actions = experiences[0].shape
    starts = np.arange(math.prod(runs) + 1) * states
    columns = [_columns(each, bool(runs)) for each in experiences]
    cuts = np.array([[0, *own[0].searchsorted(starts[1:])] for own in columns]).T
    for first, (begin, end) in zip(starts.tolist(), pairwise(cuts), strict=False):
        state, action, target, *rest = (
            np.concatenate([own[a:b] for own, a, b in zip(column, begin, end, strict=True)])
            for column in zip(*columns, strict=True)
        )
        bounds, pair, target, link = _link_up(state, action, target, first, states, actions)
        del state, action
        links = Links(actions, bounds, pair, pair // actions, target)
        yield links, Reports(np.append(0, (end - begin).cumsum()), link, *rest)


def _columns(seen: Experience, has_runs: bool) -> list[np.ndarray]:
    timing = seen.timing
    if timing is None:
        # All at one time, which leaves nothing to forget.
        timing = np.zeros((len(seen.count), TIMING), np.float32)
        timing[:, RECENT:] = np.clip(seen.count, 1e-30, 1e30)[:, None]
    indices = [np.asarray(each, np.int32) for each in (seen.state, seen.action, seen.next_state)]
    columns = [*indices, seen.reward, seen.terminated, seen.count, np.asarray(timing, np.float32)]
    if not seen.count.all() or (has_runs and (seen.state[1:] < seen.state[:-1]).any()):
        order = np.argsort(seen.state, kind="stable")
        return [column[order[seen.count[order] > 0]] for column in columns]
    return columns


@jit()
def _link_up(
    state: np.ndarray, action: np.ndarray, target: np.ndarray, first: int, states: int, actions: int
) -> tuple[np.ndarray, ...]:
    """The links' bounds, pairs and targets, and each transition's link."""
    newest = np.full(states * actions, -1, np.int32)
    older, leads_to = np.empty(len(state), np.int32), np.empty(len(state), np.int32)
    link, found = np.empty(len(state), np.int32), 0
    for entry in range(len(state)):
        pair = (state[entry] - first) * actions + action[entry]
        known = newest[pair]
        while known >= 0 and leads_to[known] != target[entry]:
            known = older[known]
        if known < 0:
            older[found], leads_to[found] = newest[pair], target[entry]
            newest[pair] = known = found
            found += 1
        link[entry] = known
    bounds, place = np.zeros(len(newest) + 1, np.int64), np.empty(found, np.int32)
    pairs, targets, placed = np.empty(found, np.int64), np.empty(found, np.int64), 0
    for pair in range(len(newest)):
        known = newest[pair]
        while known >= 0:
            place[known], pairs[placed], targets[placed] = placed, pair, (leads_to[known] - first)
            known, placed = older[known], placed + 1
        bounds[pair + 1] = placed
    for entry in range(len(link)):
        link[entry] = place[link[entry]]
    return bounds, pairs, targets, link


@jit()
def tally(reports: Reports, agents: np.ndarray, rows: int) -> np.ndarray:
    """These agents' transitions, pooled by `reports.link`: (rows, COUNT + 1)."""
    total = np.zeros((rows, COUNT + 1))
    link, timing, times = reports.link, reports.timing, reports.times
    witness, its_since = np.empty(rows, np.int32), np.empty(rows, np.float32)
    for agent in agents:
        for entry in range(reports.bounds[agent], reports.bounds[agent + 1]):
            row, first, last = link[entry], timing[entry, FIRST], timing[entry, LAST]
            if total[row, COUNT] == 0:
                total[row, FIRST], total[row, LAST] = first, last
            # Those who saw it in its last trial know how many tries have gone by without it.
            # Different agents' tries add up, while one agent's entries count the same tries.
            since = timing[entry, SINCE]
            if total[row, COUNT] == 0 or last > total[row, LAST]:
                total[row, SINCE], witness[row], its_since[row] = since, agent, since
            elif last == total[row, LAST] and witness[row] != agent:
                total[row, SINCE] += since
                witness[row], its_since[row] = agent, since
            elif last == total[row, LAST] and since < its_since[row]:
                total[row, SINCE] += since - its_since[row]
                its_since[row] = since
            latest = max(total[row, LAST], last)
            ours = int(min(latest - total[row, LAST], LONGEST_GAP))
            theirs = int(min(latest - last, LONGEST_GAP))
            for fade in range(TIMING - RECENT):
                total[row, RECENT + fade] *= FADED[ours, fade]
                total[row, RECENT + fade] += FADED[theirs, fade] * timing[entry, RECENT + fade]
            total[row, FIRST], total[row, LAST] = min(total[row, FIRST], first), latest
            total[row, COUNT] += times[entry]
    return total


@jit()
def log_gamma(value: float) -> float:
    index = int(value * _STEPS)
    if index == value * _STEPS and index < len(_LOG_GAMMA):
        return _LOG_GAMMA[index]
    # Stirling's series, three steps up, is within 1e-4 and several times quicker than `lgamma`.
    up = value + 3
    stirling = (up - 0.5) * math.log(up) - up + 0.5 * math.log(2 * math.pi) + 1 / (12 * up)
    return stirling - math.log(value * (value + 1) * (value + 2))


@jit()
def split_term(first: float, second: float, prior: float) -> float:
    """The log Bayes factor that two samples have different distributions is the sum of this over
    their outcomes, less this of their totals with the sum of the priors."""
    if first == 0 or second == 0:
        return 0.0
    apart = log_gamma(first + prior) + log_gamma(second + prior)
    return apart - log_gamma(first + second + prior) - log_gamma(prior)
