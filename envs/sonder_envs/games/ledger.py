"""Every seat's transitions, in a game of turns in which several learn.

A transition runs from one of a seat's decisions to its next, so it stays open across rounds and
rollouts. What happens to a seat before its first decision counts towards that decision.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sonder_envs.games import batch
from sonder_envs.games.engine import Engine
from sonder_envs.games.integrity import refuse
from sonder_envs.games.rules import act, is_over, settle
from sonder_envs.games.simultaneous.rounds import copy
from sonder_envs.games.state import Array, Record, kernel, side_kernel
from sonder_envs.games.things import events_of
from sonder_envs.games.views import mark_legal, observe
from sonder_envs.rollout import Rollout
from sonder_envs.transitions import Transitions, blank_transitions

KEPT = ("observation", "legal", "action", "reward", "amounts")


class Ledger:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._open = blank_transitions(engine.task, 1, len(engine.worlds))
        # One kernel serves the rollouts that keep no record too.
        self._nowhere = blank_transitions(engine.task, 0, 0)

    def move(self, seat: int, actions: Array, rollout: Rollout | None, row: int) -> None:
        """As `Engine.move`."""
        engine = self._engine
        batch.check_actions(len(engine.worlds), actions)
        reward = rollout.steps.reward[row] if rollout else np.zeros(len(actions), np.float32)
        tables = (self._open, (rollout and rollout.moves) or self._nowhere)
        move_worlds(engine.rules, engine.worlds, engine.cells, seat, actions, reward, *tables, row)

    def close(self, rollout: Rollout, row: int) -> None:
        """Before `Engine.finish`: completes the learner's transition, and all that are last."""
        engine, moves = self._engine, rollout.moves or self._nowhere
        close_worlds(engine.rules, engine.worlds, engine.cells, self._open, moves, row)

    def get_state(self) -> dict[str, Array]:
        return {name: getattr(self._open, name).copy() for name in KEPT}

    def set_state(self, state: Mapping[str, Any]) -> None:
        for name in KEPT:
            getattr(self._open, name)[:] = state[name]
        task, action = self._engine.task, self._open.action
        is_unknown = self._open.observation >= task.observation.sizes
        refuse({"view": is_unknown, "action": (action < -1) | (action >= task.actions)})


@kernel
def move_worlds(
    compiled: Array,
    worlds: Array,
    cells: Array,
    seat: int,
    actions: Array,
    reward: Array,
    opened: Transitions,
    moves: Transitions,
    row: int,
) -> None:
    rules = compiled[0]
    for index in range(len(worlds)):
        world, board = worlds[index], cells[index]
        if world.turn != seat or is_over(world):
            continue
        complete(rules, world, board, seat, opened, moves, row, index)
        observe(rules, world, board, seat, opened.observation[0, index, seat])
        mark_legal(rules, world, seat, opened.legal[0, index, seat])
        opened.action[0, index, seat] = actions[index]
        act(rules, world, board, actions[index])
        for viewer in range(rules.seats):
            events, amounts = events_of(rules, world, viewer), opened.amounts[0, index, viewer]
            for event in range(len(amounts)):
                amounts[event] += events >> event & 1
        settle(rules, world, board)
        for viewer in range(rules.seats):
            opened.reward[0, index, viewer] += world.reward[viewer]
        reward[index] += world.reward[rules.learner]


@kernel
def close_worlds(
    compiled: Array, worlds: Array, cells: Array, opened: Transitions, moves: Transitions, row: int
) -> None:
    rules = compiled[0]
    for index in range(len(worlds)):
        world = worlds[index]
        for seat in range(np.int64(rules.seats)):
            if seat == rules.learner or is_over(world):
                complete(rules, world, cells[index], seat, opened, moves, row, index)
                forget(opened, index, seat)


@side_kernel
def complete(
    rules: Record,
    world: Record,
    cells: Array,
    seat: int,
    opened: Transitions,
    moves: Transitions,
    row: int,
    index: int,
) -> None:
    """Writes the seat's open transition in the round's second row, after any earlier one."""
    if opened.action[0, index, seat] < 0:
        return
    if len(moves.action):
        first, last = (2 * row, index, seat), (2 * row + 1, index, seat)
        if moves.action[last] >= 0:
            carry(moves, last, moves, first)
        carry(opened, (0, index, seat), moves, last)
        observe(rules, world, cells, seat, moves.next_observation[last])
        mark_legal(rules, world, seat, moves.next_legal[last])
        moves.terminated[last] = world.terminated
    forget(opened, index, seat)


@side_kernel
def carry(source: Transitions, here: Any, target: Transitions, there: Any) -> None:
    copy(source.observation[here], target.observation[there])
    copy(source.legal[here], target.legal[there])
    copy(source.next_observation[here], target.next_observation[there])
    copy(source.next_legal[here], target.next_legal[there])
    copy(source.amounts[here], target.amounts[there])
    target.action[there], target.reward[there] = source.action[here], source.reward[here]


@kernel
def forget(opened: Transitions, index: int, seat: int) -> None:
    opened.action[0, index, seat], opened.reward[0, index, seat] = -1, 0
    for event in range(opened.amounts.shape[3]):
        opened.amounts[0, index, seat, event] = 0
