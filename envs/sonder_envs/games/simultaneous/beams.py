"""The rules of the zap and of the cleaning beam, for one world.

A beam covers the two cells ahead, and the one to each side of the first. It marks those that are
empty floor, until the next round's moves.
"""

from sonder_envs.games.simultaneous.growth import seat_at
from sonder_envs.games.simultaneous.grudges import wrong
from sonder_envs.games.simultaneous.state import BEAM_CELLS
from sonder_envs.games.state import Array, Record, kernel, side_kernel, unsigned
from sonder_envs.games.symbols import BEAM, DIRT, FLOOR, WATER


@kernel
def has_fired(parts: Record, extra: Record, seat: int) -> bool:
    return (extra.action[seat] == parts.zap_action) | (extra.action[seat] == parts.clean_action)


@side_kernel
def fire(rules: Record, parts: Record, world: Record, extra: Record, cells: Array) -> None:
    for turn in range(rules.seats):
        # Of two that clean one cell, each in its turn has the credit.
        seat = unsigned(turn + world.round) % unsigned(rules.seats)
        for index in range(BEAM_CELLS if has_fired(parts, extra, seat) else 0):
            cell = parts.beam[world.cell[seat], extra.facing[seat], index]
            other = seat_at(rules, world, cell)
            if other >= 0:
                if extra.action[seat] == parts.zap_action:
                    hit(parts, world, extra, seat, other)
            elif cells[cell] == FLOOR:
                cells[cell] = BEAM
            elif cells[cell] == DIRT and extra.action[seat] == parts.clean_action:
                cells[cell] = WATER
                extra.dirt -= 1
                extra.cleaned += 1
                extra.cleaned_at[seat] = world.round + 1
                extra.amounts[seat, parts.cleaned_event] += 1


@kernel
def hit(parts: Record, world: Record, extra: Record, seat: int, other: int) -> None:
    extra.zapped[other] = extra.amounts[other, parts.zapped_event] = 1
    if other != seat:
        extra.amounts[seat, parts.zaps_event] += 1
        wrong(world, extra, other)


@kernel
def fade(rules: Record, cells: Array) -> None:
    for cell in range(unsigned(rules.area)):
        cells[cell] = FLOOR if cells[cell] == BEAM else cells[cell]
