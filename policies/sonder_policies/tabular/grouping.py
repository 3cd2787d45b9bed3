"""Which agents have shown that they have one task.

A prize that is wrongly believed costs far more than one that is missed: the agent must unlearn it
in every state that leads there. So it is not enough that nothing tells against it.
"""

from typing import NamedTuple

import numpy as np


class Group(NamedTuple):
    agents: np.ndarray
    sources: np.ndarray  # whose rewards and endings it takes
    avoids: np.ndarray  # in whose parts of the world it goes by its own moves alone


def group_by_task(
    conflict: np.ndarray, goals: np.ndarray, region: np.ndarray, main_camp: np.ndarray
) -> list[Group]:
    """Agents that have found the same goal, and who conflict nowhere, have one task.

    `goals` is (agents, goals), and `region` is the same for goals that known moves join. Agents
    that have found none try the others' goals, unless the team's tasks are seen to differ.
    """
    agents, has_goal = np.arange(len(goals)), np.count_nonzero(goals, axis=1) > 0
    if not conflict.any() and (goals[has_goal] == goals[has_goal][:1]).all():
        return [Group(agents, agents, agents[:0])]
    label = _by_goals(conflict, goals.astype(np.float32), region)
    # What agents outside the main camp report is in doubt.
    calm = np.isin(agents, main_camp) | (2 * len(main_camp) <= len(agents))
    guesses = calm & ~has_goal & ~conflict[np.ix_(calm, calm)].any()
    if guesses.any():
        found = np.unique(label[calm & has_goal])
        label[guesses] = found[0] if len(found) == 1 else label[guesses][0]
    member = label == np.unique(label)[:, None]
    unsettled = _unsettled(member, conflict, calm)
    return [
        Group(agents[own], agents[own], agents[unsure & has_goal])
        if has_goal[own].any()
        else Group(agents[own], agents[calm if guesses[own].any() else own], agents[:0])
        for own, unsure in zip(member, unsettled, strict=True)
    ]


def _by_goals(conflict: np.ndarray, goals: np.ndarray, region: np.ndarray) -> np.ndarray:
    """A label for each agent. One that has found only one goal has not shown that another within
    reach of it would do as well, unless that is so for most of the team."""
    rivals = np.array([np.bincount(region, own)[region] - own for own in goals], np.float32)
    found = goals.sum(axis=1)
    is_narrower = (found == 1)[:, None] & (goals @ (goals * rivals).T > 0)
    is_narrower &= 2 * np.count_nonzero(found > 1) <= len(found)
    apart = conflict | is_narrower | is_narrower.T
    agree, label = (goals @ goals.T > 0) & ~apart, np.arange(len(goals))
    for agent in range(len(label)):
        for other in np.unique(label[:agent][agree[agent, :agent]]):
            ours, theirs = label == label[agent], label == other
            if not apart[np.ix_(ours, theirs)].any():
                label[ours] = other
    return label


def _unsettled(member: np.ndarray, conflict: np.ndarray, calm: np.ndarray) -> np.ndarray:
    """For each group, the agents whose task may or may not be its own: (groups, agents).

    Their map would lead it away from a goal that it could have had. Nothing is unsettled in a team
    that has more conflicts than one faulty group would explain: there each has a goal of its own.
    """
    within = member.astype(np.float32)
    opposed = within @ conflict.astype(np.float32) @ within.T > 0
    sound = (member & calm).any(axis=1)
    opponents = opposed[np.ix_(sound, sound)].sum(axis=1)
    if opponents.sum() > 2 * opponents.max():
        return np.zeros_like(member)
    return (~opposed @ within > 0) & ~member
