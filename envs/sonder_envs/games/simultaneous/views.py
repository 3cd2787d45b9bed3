"""What an agent observes where all move at once, in the order of `sonder_envs.spec.Grid`."""

import numpy as np

from sonder_envs.games.state import Array, Record, kernel, side_kernel, unsigned
from sonder_envs.games.symbols import AGENT, STAY, WALL


@side_kernel
def observe(
    rules: Record,
    parts: Record,
    world: Record,
    extra: Record,
    cells: Array,
    seat: int,
    observation: Array,
) -> None:
    seat, side = unsigned(seat), np.int64(rules.view_side)
    here, facing = world.cell[seat], extra.facing[seat]
    right, back, left = (facing + 1) & 3, (facing + 2) & 3, (facing + 3) & 3
    own_row, own_column, size = np.int64(parts.rows_ahead), side // 2, unsigned(side * side)
    for entry in range(size):
        observation[entry] = WALL
    # Only the part of the view that lies on the map is read.
    first_column = max(own_column - parts.room[here, left], 0)
    columns = unsigned(min(own_column + parts.room[here, right] + 1, side) - first_column)
    down, across, shown_as = parts.stride[back], parts.stride[right], parts.shown_as[seat]
    first_row = max(own_row - parts.room[here, facing], 0)
    for row in range(first_row, min(own_row + parts.room[here, back] + 1, side)):
        cell = here + (row - own_row) * down + (first_column - own_column) * across
        first = np.uint64(row * side + first_column)
        for column in range(np.uint64(columns)):
            observation[first + column] = shown_as[cells[np.uint64(cell)]]
            cell += across
    for other in range(rules.seats):
        x = np.int64(rules.x[world.cell[other]]) - np.int64(rules.x[here])
        y = np.int64(rules.y[world.cell[other]]) - np.int64(rules.y[here])
        row = own_row + x * parts.ahead[back, 0] + y * parts.ahead[back, 1]
        column = own_column + x * parts.ahead[right, 0] + y * parts.ahead[right, 1]
        # Arithmetic in place of a branch. The entry after the cells is written below.
        in_view = (other != seat) & (unsigned(row) < side) & (unsigned(column) < side)
        observation[unsigned(size + (row * side + column - size) * in_view)] = AGENT
    observation[size], observation[size + 1] = rules.x[here], rules.y[here]
    observation[size + 2] = facing
    observation[size + 2 + parts.has_facing] = seat


@kernel
def is_legal(rules: Record, world: Record, extra: Record, seat: int, action: int) -> bool:
    """Only a wall or the edge rules a move out, and a zapped agent does not know where it is."""
    here = world.cell[seat]
    is_open = rules.neighbour[0, here, unsigned(min(action, STAY))] != here
    return is_open | (action >= STAY) | (extra.zapped[seat] != 0)


@kernel
def mark_legal(rules: Record, world: Record, extra: Record, seat: int, legal: Array) -> None:
    for action in range(len(legal)):
        legal[action] = is_legal(rules, world, extra, seat, action)
