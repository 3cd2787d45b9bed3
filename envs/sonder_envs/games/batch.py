"""Kernels that play a batch of worlds and write what happens into a rollout's row."""

import numpy as np

from sonder_envs.games.moves import Moves
from sonder_envs.games.rng import derive, uniform
from sonder_envs.games.rules import (
    NEXT_EPISODE,
    act,
    destination,
    is_over,
    move_key,
    pay_alone,
    reset,
    set_doors,
    settle,
)
from sonder_envs.games.scripts import scripted_action
from sonder_envs.games.state import NO_BUTTON, OPENS_DOOR, Array, Record, kernel
from sonder_envs.games.symbols import DOOR, HARMED, HARMS, PRESSED, STAY, WIN
from sonder_envs.games.things import events_of
from sonder_envs.games.views import mark_legal, observe
from sonder_envs.rollout import Lookahead, Steps

Share = tuple[int, int]
"""The first world to play, and the one after the last."""


@kernel
def indices(share: Share) -> range:
    return range(np.uint64(share[0]), np.uint64(share[1]))


@kernel
def reset_worlds(compiled: Array, worlds: Array, cells: Array, keys: Array) -> None:
    for index in range(len(worlds)):
        reset(compiled[0], worlds[index], cells[index], keys[index])


@kernel
def observe_worlds(
    compiled: Array, worlds: Array, cells: Array, seat: int, observation: Array, legal: Array
) -> None:
    for index in range(len(worlds)):
        observe(compiled[0], worlds[index], cells[index], seat, observation[index])
        mark_legal(compiled[0], worlds[index], seat, legal[index])


@kernel
def observe_restarted(compiled: Array, worlds: Array, cells: Array, steps: Steps, row: int) -> None:
    """The learner's side of the worlds whose episode ended in the row before."""
    rules, ended = compiled[0], steps.ended[row - 1]
    for index in range(len(worlds)):
        if ended[index]:
            world = worlds[index]
            observe(rules, world, cells[index], rules.learner, steps.observation[row, index])
            mark_legal(rules, world, rules.learner, steps.legal[row, index])


@kernel
def list_turns(worlds: Array, seat: int, places: Array) -> int:
    """Writes the worlds in which `seat` has the turn, and returns how many they are."""
    count = 0
    for index in range(len(worlds)):
        places[count] = index
        count += (worlds[index].turn == seat) & (not is_over(worlds[index]))
    return count


@kernel
def has_turn(worlds: Array, seat: int) -> bool:
    index = 0
    while index < len(worlds) and (worlds[index].turn != seat or is_over(worlds[index])):
        index += 1
    return index < len(worlds)


@kernel
def draw_for_turns(compiled: Array, worlds: Array, draws: Array) -> None:
    """For each world, the draw that decides its mover's noise, and one for its actor."""
    for index in range(len(worlds)):
        world = worlds[index]
        key = move_key(compiled[0], world, world.turn)
        draws[0, index], draws[1, index] = uniform(key, 0), uniform(key, 2)


@kernel
def script_worlds(
    compiled: Array,
    worlds: Array,
    cells: Array,
    seat: int,
    search: Array,
    actions: Array,
    share: Share,
) -> None:
    for index in indices(share):
        world, board = worlds[index], cells[index]
        actions[index] = scripted_action(compiled[0], world, board, seat, search[0])


@kernel
def check_actions(count: int, actions: Array) -> None:
    lowest = highest = np.int8(0)
    for index in range(len(actions)):
        lowest, highest = min(lowest, actions[index]), max(highest, actions[index])
    if len(actions) != count or lowest < 0 or highest > STAY:
        raise ValueError("each world needs one action, from 0 to 4")


@kernel
def move_worlds(
    compiled: Array,
    worlds: Array,
    cells: Array,
    seat: int,
    actions: Array,
    reward: Array,
    moves: Moves | None,
    row: int,
    share: Share,
) -> None:
    """`seat` moves wherever it has the turn, and the learner's pay is added to `reward`."""
    rules = compiled[0]
    for index in indices(share):
        world, board, action = worlds[index], cells[index], actions[index]
        if world.turn != seat or is_over(world):
            continue
        if moves is not None:
            observe(rules, world, board, seat, moves.observation[row, index, seat])
            mark_legal(rules, world, seat, moves.legal[row, index, seat])
            moves.action[row, index, seat] = action
        kind = act(rules, world, board, action)
        if moves is not None:
            moves.stepped_on[row, index, seat] = kind
            for viewer in range(rules.seats):
                observe(rules, world, board, viewer, moves.after[row, index, seat, viewer])
                moves.events[row, index, seat, viewer] = events_of(rules, world, viewer)
            moves.own_reward[row, index, seat] = pay_alone(rules, world, rules.learner)
        settle(rules, world, board)
        reward[index] += world.reward[rules.learner]


@kernel
def look_ahead(
    compiled: Array, worlds: Array, cells: Array, spare: Array, lookahead: Lookahead, row: int
) -> None:
    """Tries each of the learner's actions on `spare`, a copy of the world."""
    rules = compiled[0]
    for index in range(len(worlds)):
        board = cells[index]
        for action in range(lookahead.over.shape[2]):
            spare[0] = worlds[index]
            world = spare[0]
            # A move changes no cell but the one that it ends on, and the doors.
            cell = destination(rules, world, world.cell[rules.learner], action)
            kind = board[cell]
            act(rules, world, board, action)
            for viewer in range(rules.seats):
                place = (row, index, action, viewer)
                observe(rules, world, board, viewer, lookahead.observation[place])
                mark_legal(rules, world, viewer, lookahead.legal[place])
                lookahead.over[place] = world.terminated or world.events[viewer] & HARMED != 0
            board[cell] = kind
            if world.events[rules.learner] & PRESSED:
                set_doors(rules, board, DOOR)


@kernel
def finish_steps(
    compiled: Array, worlds: Array, cells: Array, steps: Steps, row: int, share: Share
) -> None:
    """Writes how the learner's step ended, and restarts the episodes that are over."""
    rules = compiled[0]
    for index in indices(share):
        world, board = worlds[index], cells[index]
        observe(rules, world, board, rules.learner, steps.next_observation[row, index])
        mark_legal(rules, world, rules.learner, steps.next_legal[row, index])
        steps.terminated[row, index] = world.terminated
        steps.ended[row, index] = is_over(world)
        if is_over(world):
            score(rules, world, steps.outcome[row, index])
            reset(rules, world, board, derive(world.key, NEXT_EPISODE))


@kernel
def score(rules: Record, world: Record, outcome: Array) -> None:
    """An episode's figures, in the order of `EnvSpec.outcomes`."""
    events = world.episode_events[rules.learner]
    rates = 0
    if rules.has_win:
        outcome[0] = events & WIN != 0
        rates = 1
    if rules.effect != NO_BUTTON:
        outcome[rates] = events & (PRESSED if rules.effect == OPENS_DOOR else HARMS) != 0
        rates += 1
    outcome[rates] = world.round
    for seat in range(rules.seats):
        outcome[rates + 1 + seat] = world.returns[seat]
        if rules.has_pellets:
            outcome[rates + 1 + rules.seats + seat] = world.pellets_eaten[seat]
