"""Kernels that play a round in a batch of worlds, and write it into a rollout's row."""

import numpy as np

from sonder_envs.games import batch
from sonder_envs.games.batch import Share, indices
from sonder_envs.games.rng import derive, uniform
from sonder_envs.games.rules import NEXT_EPISODE, is_over, move_key
from sonder_envs.games.simultaneous.rules import play, reset
from sonder_envs.games.simultaneous.views import mark_legal, observe
from sonder_envs.games.state import Array, Record, kernel, side_kernel
from sonder_envs.rollout import Steps
from sonder_envs.transitions import Transitions

Views = tuple[Array, Array]
"""Observations [seats, worlds, entries], and legal actions [seats, worlds, actions]."""


@kernel
def reset_worlds(
    compiled: Array, worlds: Array, cells: Array, tables: Array, extras: Array, keys: Array
) -> None:
    for index in range(len(worlds)):
        reset(compiled[0], tables[0], worlds[index], extras[index], cells[index], keys[index])


@kernel
def observe_worlds(
    compiled: Array, worlds: Array, cells: Array, tables: Array, extras: Array, views: Views
) -> None:
    for index in indices((0, len(worlds))):
        _look(compiled[0], tables[0], worlds[index], extras[index], cells[index], views, index)


@side_kernel
def _look(
    rules: Record,
    parts: Record,
    world: Record,
    extra: Record,
    cells: Array,
    views: Views,
    index: int,
) -> None:
    for seat in range(rules.seats):
        observe(rules, parts, world, extra, cells, seat, views[0][seat, index])
        mark_legal(rules, world, extra, seat, views[1][seat, index])


@kernel
def draw_for_seats(compiled: Array, worlds: Array, number: int, draws: Array) -> None:
    """[seats, worlds]: one draw of each move's key."""
    for seat in range(len(draws)):
        for index in range(len(worlds)):
            draws[seat, index] = uniform(move_key(compiled[0], worlds[index], seat), number)


@kernel
def check_actions(actions: Array, count: int) -> None:
    lowest = highest = np.int8(0)
    for action in actions.flat:
        lowest, highest = min(lowest, action), max(highest, action)
    if lowest < 0 or highest >= count:
        raise ValueError("an action is not one of this game's")


@kernel
def play_rounds(
    compiled: Array,
    worlds: Array,
    cells: Array,
    tables: Array,
    extras: Array,
    actions: Array,
    before: Views,
    after: Views,
    steps: Steps,
    moves: Transitions | None,
    row: int,
    share: Share,
) -> None:
    rules, parts = compiled[0], tables[0]
    for index in indices(share):
        world, extra, board = worlds[index], extras[index], cells[index]
        play(rules, parts, world, extra, board, actions[:, index])
        _look(rules, parts, world, extra, board, after, index)
        _write(steps, (row, index), world, extra, before, after, rules.learner, index)
        steps.ended[row, index] = is_over(world)
        if moves is not None:
            for seat in range(rules.seats):
                _write(moves, (row, index, seat), world, extra, before, after, seat, index)
                for event in range(parts.event_count):
                    moves.amounts[row, index, seat, event] = extra.amounts[seat, event]
        if is_over(world):
            _score(rules, parts, world, extra, steps.outcome[row, index])
            reset(rules, parts, world, extra, board, derive(world.key, NEXT_EPISODE))
            _look(rules, parts, world, extra, board, after, index)


@kernel
def _write(
    table: Steps | Transitions,
    place: tuple[int, ...],
    world: Record,
    extra: Record,
    before: Views,
    after: Views,
    seat: int,
    index: int,
) -> None:
    copy(before[0][seat, index], table.observation[place])
    copy(before[1][seat, index], table.legal[place])
    copy(after[0][seat, index], table.next_observation[place])
    copy(after[1][seat, index], table.next_legal[place])
    table.action[place], table.reward[place] = extra.action[seat], world.reward[seat]


@kernel
def copy(source: Array, target: Array) -> None:
    for entry in range(np.uint64(len(source))):
        target[entry] = source[entry]


@kernel
def _score(rules: Record, parts: Record, world: Record, extra: Record, outcome: Array) -> None:
    """An episode's figures, in the order of `EnvSpec.outcomes`, up to those of the team."""
    batch.score(rules, world, outcome)
    place = 1 + rules.seats
    if parts.has_owners:
        outcome[place] = extra.own_taken / extra.owned_taken if extra.owned_taken else 1.0
    if parts.river_count:
        outcome[place + parts.has_owners] = extra.cleaned
