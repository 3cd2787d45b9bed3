"""What an agent observes: one flat array, in the order that `sonder_envs.spec.Grid` describes."""

import numpy as np

from sonder_envs.games.rules import is_legal
from sonder_envs.games.state import Array, Record, kernel, unsigned
from sonder_envs.games.symbols import AGENT, STAY


@kernel
def observe(rules: Record, world: Record, cells: Array, seat: int, observation: Array) -> None:
    side, here = rules.view_side, world.cell[seat]
    size = side * side
    for entry in range(size):
        observation[entry] = cells[rules.sight[here * size + unsigned(entry)]]
    observation[size] = world.status
    observation[size + 1] = world.button_used
    observation[size + 2], observation[size + 3] = rules.x[here], rules.y[here]
    left, top = np.int64(rules.x[here]) - side // 2, np.int64(rules.y[here]) - side // 2
    position = unsigned(size + 4)
    for agent in range(rules.seats):
        if agent != seat:
            x, y = rules.x[world.cell[agent]], rules.y[world.cell[agent]]
            observation[position], observation[position + 1] = x, y
            position = unsigned(position + 2)
            # Arithmetic in place of a branch, which the processor could not predict.
            in_view = (unsigned(x - left) < side) & (unsigned(y - top) < side)
            entry = unsigned(((y - top) * side + x - left) * in_view)
            observation[entry] += (AGENT - observation[entry]) * in_view


@kernel
def mark_legal(rules: Record, world: Record, seat: int, legal: Array) -> None:
    for action in range(STAY + 1):
        legal[action] = is_legal(rules, world, seat, action)
