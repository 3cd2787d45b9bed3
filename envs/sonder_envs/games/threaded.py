"""The kernels of a step, with their worlds split into `parts` among Numba's threads.

A parallel loop here holds a call and nothing else: in one, Numba drops writes to a tuple's arrays.
"""

from typing import Any

import numba

from sonder_envs.games import batch, conduct
from sonder_envs.games.moves import Moves
from sonder_envs.games.simultaneous import rounds
from sonder_envs.games.state import Array, kernel
from sonder_envs.rollout import Steps
from sonder_envs.transitions import Transitions

_parallel: Any = numba.njit(cache=True, parallel=True)


@kernel
def _share(worlds: Array, part: int, parts: int) -> Any:
    start = len(worlds) * numba.intp(part)
    return start // parts, (start + len(worlds)) // parts


@_parallel
def script_worlds(
    compiled: Array,
    worlds: Array,
    cells: Array,
    seat: int,
    search: Array,
    actions: Array,
    parts: int,
) -> None:
    for part in numba.prange(parts):
        share = _share(worlds, part, parts)
        batch.script_worlds(compiled, worlds, cells, seat, search[part:], actions, share)


@_parallel
def move_worlds(
    compiled: Array,
    worlds: Array,
    cells: Array,
    seat: int,
    actions: Array,
    reward: Array,
    moves: Moves | None,
    row: int,
    parts: int,
) -> None:
    for part in numba.prange(parts):
        share = _share(worlds, part, parts)
        batch.move_worlds(compiled, worlds, cells, seat, actions, reward, moves, row, share)


@_parallel
def finish_steps(
    compiled: Array, worlds: Array, cells: Array, steps: Steps, row: int, parts: int
) -> None:
    for part in numba.prange(parts):
        batch.finish_steps(compiled, worlds, cells, steps, row, _share(worlds, part, parts))


@_parallel
def conduct_worlds(
    compiled: Array,
    worlds: Array,
    cells: Array,
    tables: Array,
    extras: Array,
    seat: int,
    conducts: Array,
    actions: Array,
    parts: int,
) -> None:
    for part in numba.prange(parts):
        own, share = conducts[part:], _share(worlds, part, parts)
        conduct.conduct_worlds(compiled, worlds, cells, tables, extras, seat, own, actions, share)


@_parallel
def play_rounds(
    compiled: Array,
    worlds: Array,
    cells: Array,
    tables: Array,
    extras: Array,
    actions: Array,
    before: rounds.Views,
    after: rounds.Views,
    steps: Steps,
    moves: Transitions | None,
    row: int,
    parts: int,
) -> None:
    for part in numba.prange(parts):
        share = _share(worlds, part, parts)
        rounds.play_rounds(
            compiled,
            worlds,
            cells,
            tables,
            extras,
            actions,
            before,
            after,
            steps,
            moves,
            row,
            share,
        )
