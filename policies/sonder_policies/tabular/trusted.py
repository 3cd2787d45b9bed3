"""The `trusted` rule: each agent plans on the experience that agrees with its own."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sonder_policies.tabular.dynamics import find_camps, trust_in
from sonder_policies.tabular.evidence import COUNT, Links, by_run
from sonder_policies.tabular.experience import Experience
from sonder_policies.tabular.forgetting import AJAR, OPEN, closed_links, current_weights
from sonder_policies.tabular.noise import Prior, outcome_prior
from sonder_policies.tabular.planning import estimate, solve
from sonder_policies.tabular.shortcuts import is_corroborated
from sonder_policies.tabular.tasks import Payoffs, Tasks
from sonder_policies.tabular.unknowns import with_floor, with_guesses

# Small models are solved together, up to about this many states.
PLANNED_STATES = 2**12
CAMPS_MAPPED = 8


class Trust(NamedTuple):
    """Who trusted whom in one run. Camps and tasks are numbered from the largest."""

    camp: np.ndarray  # (agents,): those with the same dynamics everywhere have the same number
    task: np.ndarray  # (agents,): and so do those with the same rewards and endings
    weight: np.ndarray  # (agents, agents): i's mean weight for j's moves, over the states j knows
    zones: np.ndarray  # (first camps, states): camp 0's weight for each; NaN where it never was
    changed: np.ndarray  # (states,): whether camp 0 forgot older moves there

    def arrays(self) -> dict[str, np.ndarray]:
        """Under the names that a run stores them by."""
        return {f"trust_{name}": array for name, array in self._asdict().items()}


class Shared(NamedTuple):
    tables: list[np.ndarray]
    conflicts: np.ndarray  # (runs, agents, agents): whose rewards or endings contradict whose
    trust: Trust  # of the first run
    doubted: np.ndarray  # (2, agents): in how many runs each was outside the main camp, and task


class _View(NamedTuple):
    """The model of the agents that have both a camp and a task in common."""

    agents: np.ndarray
    links: Links
    weights: np.ndarray
    instead: np.ndarray  # see `closed_links`
    payoffs: Payoffs
    masked: np.ndarray  # (pairs,)
    endings: np.ndarray  # (states,)
    unseen: list[np.ndarray]  # for each of its agents, the goals that only others have been in


def share_trusted(experiences: Sequence[Experience], discount: float, action_gap: float) -> Shared:
    shape = experiences[0].shape
    conflicts: list[np.ndarray] = []
    trusts: list[Trust] = []
    doubted = np.zeros((2, len(experiences)), np.int64)

    def views() -> Iterator[_View]:
        for run, (links, reports) in enumerate(by_run(experiences)):
            camps = find_camps(links, reports, prior := outcome_prior(links, reports))
            masked, for_good = _masks(experiences, run)
            tasks = Tasks(links, reports, camps[0][0], masked if for_good else None)
            groups = [camp for camp, _ in camps], [task.agents for task in tasks.groups]
            doubted[:] += [_outside_the_largest(each) for each in groups]
            conflicts.append(tasks.conflict)
            trust = None if run else _blank_trust(links, *groups)
            task_of = _numbered(groups[1])
            for number, (camp, _) in enumerate(camps):
                weights, instead = _moves(links, camps, number, prior, trust)
                for task in sorted(set(task_of[camp])):
                    agents, group = camp[task_of[camp] == task], tasks.groups[task]
                    usable, closed = tasks.usable(group), np.zeros(len(links.bounds) - 1, bool)
                    if masked is not None:
                        usable &= ~(for_good & masked[agents].any(axis=0))[links.pair]
                        closed = masked[np.setdiff1d(camp, group.avoids)].any(axis=0)
                    yield _View(
                        agents=agents,
                        links=links,
                        weights=weights * usable,
                        instead=instead,
                        payoffs=tasks.payoffs(group, discount),
                        masked=closed,
                        endings=tasks.endings(group),
                        unseen=[tasks.unseen_goals(agent) for agent in agents],
                    )
            if trust:
                for group in tasks.groups:
                    trust.weight[np.ix_(group.agents, group.avoids)] = 0
                trusts.append(trust)

    rows: list[list[np.ndarray]] = [[] for _ in experiences]
    for batch in _batches(views(), max(1, PLANNED_STATES // shape[-2])):
        for agent, table in _tables(batch, discount, action_gap):
            rows[agent].append(table)
    tables = [(own[0] if len(own) == 1 else np.stack(own)).reshape(shape) for own in rows]
    return Shared(tables, np.array(conflicts), trusts[0], doubted)


def _tables(
    views: list[_View], discount: float, action_gap: float
) -> Iterator[tuple[int, np.ndarray]]:
    seen = _model(views)
    model = estimate([seen])
    tables = solve(model, seen.shape, discount, action_gap)
    tables = with_floor(model, tables, np.array([view.endings for view in views]))
    for view, table in zip(views, tables, strict=True):
        for agent, unseen in zip(view.agents, view.unseen, strict=True):
            yield agent, with_guesses(table, unseen[view.endings[unseen]])


def _masks(experiences: Sequence[Experience], run: int) -> tuple[np.ndarray | None, bool]:
    """What was never allowed, (agents, pairs), and whether that is for good: it may only have been
    bad luck where masks vary within a state."""
    if all(each.masked is None for each in experiences):
        return None, False
    masked = np.zeros((len(experiences), math.prod(experiences[0].shape[-2:])), bool)
    for_good = True
    for own, each in zip(masked, experiences, strict=True):
        if each.masked is not None:
            share = each.masked.reshape(-1, len(own))[run]
            own[:] = share == 1
            for_good &= not share[~own].any()
    return masked, for_good


def _outside_the_largest(groups: list[np.ndarray]) -> np.ndarray:
    """Where two are the largest, everybody is."""
    return (_numbered(groups) > 0) | (len(groups) > 1 and len(groups[0]) == len(groups[1]))


def _moves(
    links: Links,
    camps: list[tuple[np.ndarray, np.ndarray]],
    number: int,
    prior: Prior,
    trust: Trust | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Each link's weight for one camp, and its `closed_links`. It also fills in `trust`."""
    camp, ours = camps[number]
    weights, changed = current_weights(links.bounds, ours)
    instead = closed_links(links, ours, weights)
    for other, (peers, theirs) in enumerate(camps):
        weight = np.ones(links.states) if other == number else trust_in(links, ours, theirs, prior)
        if other != number and weight.any():
            # Another camp's older counts would bring back what this one has seen change.
            is_open = ~changed & is_corroborated(links, ours, theirs)
            borrowed = weight[links.origin] * is_open[links.pair]
            weights = weights + borrowed * current_weights(links.bounds, theirs)[0]
        if trust:
            known = np.bincount(links.origin, theirs[:, COUNT], links.states) > 0
            trust.weight[np.ix_(camp, peers)] = weight[known].mean() if known.any() else 1
            if number == 0 and other < CAMPS_MAPPED:
                trust.zones[other, known] = weight[known]
    if trust and number == 0:
        trust.changed[:] = changed.reshape(links.states, -1).any(axis=1)
    return weights, instead


def _blank_trust(links: Links, camps: list[np.ndarray], tasks: list[np.ndarray]) -> Trust:
    camp = _numbered(camps)
    zones = np.full((min(len(camps), CAMPS_MAPPED), links.states), np.nan, np.float32)
    weight = np.zeros((len(camp), len(camp)), np.float32)
    return Trust(camp, _numbered(tasks), weight, zones, np.zeros(links.states, bool))


def _numbered(groups: list[np.ndarray]) -> np.ndarray:
    number = np.empty(sum(map(len, groups)), np.int64)
    for index, group in enumerate(groups):
        number[group] = index
    return number


def _batches(views: Iterator[_View], size: int) -> Iterator[list[_View]]:
    while batch := [view for _, view in zip(range(size), views, strict=False)]:
        yield batch


def _model(views: list[_View]) -> Experience:
    """The views as the runs of one experience, with a transition for each way that a link goes."""
    states, actions = views[0].links.states, views[0].links.actions
    parts = []
    for run, (_, links, weights, instead, (reward, ending), *_) in enumerate(views):
        shut = np.where(instead == OPEN, 0, (1 - AJAR) * weights)
        ways = (
            ((weights - shut) * (1 - ending), reward, links.target, False),
            ((weights - shut) * ending, reward, links.target, True),
            (shut, reward[instead], links.origin, False),
        )
        for count, earned, target, ends in ways:
            kept, first = np.flatnonzero(count > 0), run * states
            moves = links.origin[kept] + first, links.pair[kept] % actions, earned[kept]
            parts.append((*moves, target[kept] + first, np.full(len(kept), ends), count[kept]))
    columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
    masked = np.concatenate([view.masked for view in views])
    return Experience._make([(len(views), states, actions), 0.0, *columns, None, masked])
