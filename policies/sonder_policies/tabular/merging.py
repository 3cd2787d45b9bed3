"""One share: every agent's new table, from the same snapshot of all of them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from sonder_envs.errors import InputError
from sonder_policies.tabular.differences import arrivals, endings_conflict, values_conflict
from sonder_policies.tabular.experience import Experience
from sonder_policies.tabular.expertness import measure_named
from sonder_policies.tabular.planning import plan
from sonder_policies.tabular.settings import Sharing
from sonder_policies.tabular.trusted import Trust, share_trusted
from sonder_policies.tabular.unknowns import GUESSED
from sonder_policies.tabular.weightings import Weighting, weighting_named

# Rows are merged a block at a time, which keeps the working arrays in the processor's cache.
BLOCK_VALUES = 2**16


class Contribution(NamedTuple):
    """What an agent brings to a share: its table, and its experience or its own expertness.

    `expertness` has a number for each state; for `visits`, for each state and action.
    `arrivals` is what `condense` keeps of an experience to tell whether tasks differ.
    """

    table: np.ndarray
    experience: Experience | None = None
    expertness: np.ndarray | None = None
    arrivals: np.ndarray | None = None


class Merged(NamedTuple):
    tables: list[np.ndarray]
    conflicts: np.ndarray  # (seeds, agents, agents): whose tasks plainly differ
    trust: Trust | None = None
    doubted: np.ndarray | None = None  # see `Shared`


def condense(sharing: Sharing, table: np.ndarray, experience: Experience) -> Contribution:
    """The least that the rule needs from an agent."""
    if sharing.needs == "experience":
        return Contribution(table, experience)
    expertness = None
    if sharing.needs == "visits":
        expertness = experience.visits()
    elif sharing.needs == "expertness":
        expertness = measure_named(sharing.expertness)(experience)
    return Contribution(table, None, expertness, arrivals(experience))


def merge(
    sharing: Sharing, brought: Sequence[Contribution], zone_of: np.ndarray | None, discount: float
) -> Merged:
    """Each agent's new table. `zone_of` numbers each state's zone, if zones span states."""
    if sharing.rule == "trusted":
        merged = Merged(*share_trusted(_experiences(brought), discount, sharing.action_gap))
    else:
        merged = Merged(_new_tables(sharing, brought, zone_of, discount), _conflicts(brought))
    if sharing.impressibility == 1:
        return merged
    tables = [
        _blended(own.table, new, sharing.impressibility)
        for own, new in zip(brought, merged.tables, strict=True)
    ]
    return merged._replace(tables=tables)


def _blended(own: np.ndarray, new: np.ndarray, share: float) -> np.ndarray:
    table = own + share * (new - own)
    if share:
        table[new == GUESSED] = GUESSED
    return table


def _new_tables(
    sharing: Sharing, brought: Sequence[Contribution], zone_of: np.ndarray | None, discount: float
) -> list[np.ndarray]:
    if sharing.rule == "pooled":
        return [plan(_experiences(brought), discount, sharing.action_gap)] * len(brought)
    if sharing.rule == "replan":
        return [plan([own], discount, sharing.action_gap) for own in _experiences(brought)]
    expertness = _expertness_by_row(sharing, brought, zone_of)
    rows = [each.table.reshape(len(expertness[0]), -1) for each in brought]
    flat = _weigh(weighting_named(sharing.rule), expertness, rows)
    return [table.reshape(brought[0].table.shape) for table in flat]


def _conflicts(brought: Sequence[Contribution]) -> np.ndarray:
    states, actions = brought[0].table.shape[-2:]
    marks = [arrivals(each.experience) if each.experience else each.arrivals for each in brought]
    if len(known := [each for each in marks if each is not None]) == len(brought):
        by_seed = np.reshape(known, (len(brought), -1, states)).swapaxes(0, 1)
        return np.array([endings_conflict(own) for own in by_seed])
    tables = [each.table.reshape(-1, states, actions) for each in brought]
    return np.array([values_conflict(own) for own in zip(*tables, strict=True)])


def sources(
    sharing: Sharing, brought: Sequence[Contribution], zone_of: np.ndarray | None, groups: int
) -> np.ndarray:
    """How much of each state's new values came from each group of agents: (states, groups).

    It describes the first seed, over all receivers. Groups are runs of consecutive agents.
    """
    states, actions = brought[0].table.shape[-2:]
    member = np.eye(groups)[np.arange(len(brought)) * groups // len(brought)]
    if sharing.needs == "experience":
        given = np.zeros((states, groups))
        for experience, group in zip(_experiences(brought), member.argmax(axis=1), strict=True):
            given[:, group] += experience.sum_by_state(1.0).ravel()[:states]
        total = given.sum(axis=1, keepdims=True)
        return np.divide(given, total, out=np.zeros_like(given), where=total > 0)
    rows = states * actions if sharing.needs == "visits" else states
    expertness = [each[:rows] for each in _expertness_by_row(sharing, brought, zone_of)]
    # A weighting is linear in the tables, so tables that name their owner come out as weights.
    owners = [np.broadcast_to(owner, (rows, groups)) for owner in member]
    weighting = weighting_named(sharing.rule)
    given = np.empty((rows, groups))
    for part, block in _weigh_blocks(weighting, expertness, owners, varying=expertness):
        given[part] = block.mean(axis=0)
    given *= sharing.impressibility
    given += (1 - sharing.impressibility) * member.mean(axis=0)
    return given.reshape(states, -1, groups).mean(axis=1)


def _experiences(brought: Sequence[Contribution]) -> list[Experience]:
    return [each.experience for each in brought if each.experience is not None]


def _expertness_by_row(
    sharing: Sharing, brought: Sequence[Contribution], zone_of: np.ndarray | None
) -> list[np.ndarray]:
    """For each agent, the expertness of the zone that each row lies in."""
    shape = brought[0].table.shape
    given = [
        np.zeros(shape[:-1]) if each.expertness is None else each.expertness for each in brought
    ]
    if zone_of is None:
        return [each.ravel() for each in given]
    states = shape[-2]
    within = csr_array((np.ones(states), (zone_of, np.arange(states))))
    runs = int(np.prod(shape[:-2]))
    return [
        np.array(
            [np.asarray(within @ run)[zone_of] for run in each.reshape(runs, states, -1)]
        ).ravel()
        for each in given
    ]


def _weigh(
    weighting: Weighting, expertness: list[np.ndarray], tables: list[np.ndarray]
) -> list[np.ndarray]:
    merged = [np.empty(table.shape) for table in tables]
    for rows, block in _weigh_blocks(weighting, expertness, tables, varying=expertness + tables):
        for table, new_rows in zip(merged, block, strict=True):
            table[rows] = new_rows
    return merged


def _weigh_blocks(
    weighting: Weighting,
    expertness: list[np.ndarray],
    tables: list[np.ndarray],
    varying: list[np.ndarray],
) -> Iterator[tuple[slice, np.ndarray]]:
    """Blocks in which all that is `varying` is zero, as in most of a large maze, are alike."""
    size = max(1024, BLOCK_VALUES // (len(tables) * tables[0].shape[1]))
    blank = None
    for first in range(0, len(tables[0]), size):
        rows = slice(first, first + size)
        if rows.stop > len(tables[0]) or any(each[rows].any() for each in varying):
            yield rows, _weigh_rows(weighting, expertness, tables, rows)
        else:
            blank = _weigh_rows(weighting, expertness, tables, rows) if blank is None else blank
            yield rows, blank


def _weigh_rows(
    weighting: Weighting, expertness: list[np.ndarray], tables: list[np.ndarray], rows: slice
) -> np.ndarray:
    block = np.stack([table[rows] for table in tables])
    new = np.asarray(weighting(np.stack([each[rows] for each in expertness]), block), float)
    if new.shape not in (block.shape, block.shape[1:]):
        raise InputError(
            f"the weighting returned the shape {new.shape}, where (agents, rows, columns) "
            f"is {block.shape}"
        )
    if not np.isfinite(new).all():
        raise InputError("the weighting returned a NaN or an infinity")
    return np.broadcast_to(new, block.shape)
