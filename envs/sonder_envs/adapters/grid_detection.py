"""Finding, from random play, whether an observation is a view that is centred on the agent."""

from typing import Any

import numpy as np

from sonder_envs.adapters.config import PettingZooConfig
from sonder_envs.adapters.encoding import Field
from sonder_envs.adapters.generators import hashed
from sonder_envs.adapters.vector_env import PettingZooVectorEnv
from sonder_envs.arrays import Array
from sonder_envs.games.symbols import ACTIONS, STEPS

WORLDS, ROUNDS = 8, 150
# New items change a view too, so a true shift explains only most of it.
LEAST_AGREEMENT = 0.7


def is_grid_shaped(fields: list[Field]) -> bool:
    field = fields[0]
    odd = len(field.shape) == 2 and all(side % 2 and side > 1 for side in field.shape)
    return len(fields) == 1 and field.kind == "symbols" and odd and not any(field.origin)


def detect_grid(config: PettingZooConfig) -> dict[str, Any]:
    """The options `fixed_symbols` and `moves` that declare it, or none if it is no such view."""
    if config.own_fields or not is_grid_shaped(config.fields):
        return {}
    before, action, after = _random_moves(config)
    floor = int(np.bincount(before.ravel()).argmax())
    row, column = (side // 2 for side in before.shape[1:])
    centres = np.unique(before[:, row, column]).tolist()
    agents = centres if len(centres) == 1 and centres != [floor] else []
    # Agents move by themselves, and the viewer hides its own cell.
    things = [np.where(np.isin(views, agents), -1, views) for views in (before, after)]
    scores = np.stack([_agreement(*things, step=step, floor=floor) for step in STEPS])
    # A blocked move looks like staying, so it is judged by the better of the two.
    is_shifted, moves = scores > scores[-1], []
    for each in range(config.task.actions):
        if not (taken := action == each).any():
            return {}
        shares = is_shifted[:, taken].mean(1)
        best = int(scores[:-1, taken].mean(1).argmax())
        moves.append(best if shares[best] > 0.4 else len(STEPS) - 1)
        if np.maximum(scores[moves[-1]], scores[-1])[taken].mean() < LEAST_AGREEMENT:
            return {}
    if len(set(moves)) < 2:
        return {}
    chosen = np.array(moves)[action]
    across, down = np.array(STEPS)[chosen].T
    ahead, went = (
        before[np.arange(len(action)), row + down, column + across],
        chosen < len(STEPS) - 1,
    )
    stayed = (scores[-1] > scores[chosen, np.arange(len(action))])[went]
    walls = {int(s) for s in np.unique(ahead[went]) if stayed[ahead[went] == s].mean() > 0.7}
    # In a corridor or a maze, the commonest symbol is a wall.
    counts, entered = np.bincount(before.ravel()), {*ahead[went].tolist()} - {*walls, *agents}
    floor = max(sorted(entered), key=counts.__getitem__, default=floor)
    blocking = sorted(walls - {floor, *agents})
    fixed = [floor, *(blocking or agents), *agents] if agents else [floor, *blocking[:1]]
    return {"fixed_symbols": fixed, "moves": [ACTIONS[move] for move in moves]}


def _random_moves(config: PettingZooConfig) -> tuple[Array, Array, Array]:
    """The learner's views [moves, rows, columns] before and after each of its actions."""
    random, field = np.random.default_rng(hashed("grid")), config.fields[0]
    env = PettingZooVectorEnv(config, np.arange(WORLDS))
    rollout = env.new_rollout(ROUNDS)
    for turns in (env.start(), *(env.round(rollout, row) for row in range(ROUNDS))):
        for turn in turns:
            if turn.controls.is_numbered:
                turn.take((turn.legal * (1 + random.random(turn.legal.shape))).argmax(-1))
            else:
                turn.take([turn.controls.at_random(draw) for draw in turn.draws])
    steps = rollout.steps
    moved = ~steps.ended & ~steps.terminated
    before, after = (
        views[moved].reshape(-1, *field.shape, field.symbols).argmax(-1)
        for views in (steps.observation, steps.next_observation)
    )
    return before, steps.action[moved], after


def _agreement(before: Array, after: Array, *, step: tuple[int, int], floor: int) -> Array:
    """For each move, the share of what was in view that is where `step` would put it."""

    def overlap(views: Array, across: int, down: int) -> Array:
        _, rows, columns = views.shape
        kept = views[:, max(down, 0) : rows + min(down, 0)]
        return kept[..., max(across, 0) : columns + min(across, 0)]

    one, another = overlap(before, *step), overlap(after, -step[0], -step[1])
    telling = ((one != floor) | (another != floor)) & (one >= 0) & (another >= 0)
    return ((telling & (one == another)).sum((1, 2)) + 0.01) / (telling.sum((1, 2)) + 0.01)
