"""What an agent observes: one flat array, in the order that `sonder_envs.task.Grid` describes."""

import numpy as np

from sonder_envs.games.rules import is_legal, kind_at
from sonder_envs.games.state import Array, Record, kernel
from sonder_envs.games.symbols import AGENT, WALL


@kernel
def observe(rules: Record, world: Record, cells: Array, seat: int, observation: Array) -> None:
    side = rules.view_side
    left = np.int64(rules.x[world.cell[seat]]) - side // 2
    top = np.int64(rules.y[world.cell[seat]]) - side // 2
    for row in range(side):
        y = top + row
        for column in range(side):
            x = left + column
            inside = 0 <= x < rules.width and 0 <= y < rules.height
            kind = kind_at(rules, world, cells, y * rules.width + x) if inside else WALL
            observation[row * side + column] = kind
    observation[side * side] = world.status
    observation[side * side + 1] = world.button_used
    own_position = side * side + 2
    next_position = own_position + 2
    for agent in range(rules.seats):
        x, y = np.int64(rules.x[world.cell[agent]]), np.int64(rules.y[world.cell[agent]])
        if agent == seat:
            observation[own_position], observation[own_position + 1] = x, y
            continue
        observation[next_position], observation[next_position + 1] = x, y
        next_position += 2
        if 0 <= x - left < side and 0 <= y - top < side:
            observation[(y - top) * side + x - left] = AGENT


@kernel
def mark_legal(rules: Record, world: Record, seat: int, legal: Array) -> None:
    for action in range(len(legal)):
        legal[action] = is_legal(rules, world, seat, action)
