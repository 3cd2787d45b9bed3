"""Kernels for a batch of one, where a call costs more than the rules and so does all it can."""

import numpy as np

from sonder_envs.games.rules import act, is_over, settle
from sonder_envs.games.scripts import scripted_action
from sonder_envs.games.state import Array, kernel
from sonder_envs.games.symbols import MAX_AGENTS
from sonder_envs.games.things import events_of
from sonder_envs.games.views import mark_legal, observe

# What some moves within one round brought. Events are by move, and then by seat.
REPORT = np.dtype(
    [
        ("rewards", "f8", MAX_AGENTS),
        ("events", "u4", (MAX_AGENTS, MAX_AGENTS)),
        ("idle", "u1"),
        ("turn", "u1"),
        ("terminated", "?"),
        ("truncated", "?"),
    ],
    align=True,
)


@kernel
def play_moves(compiled: Array, worlds: Array, cells: Array, actions: bytes, out: Array) -> None:
    """Plays the actions in turn, unless the episode ends first."""
    rules, world, report = compiled[0], worlds[0], out[0]
    for seat in range(rules.seats):
        report.rewards[seat] = 0.0
        for move in range(rules.seats):
            report.events[move, seat] = 0
    for move in range(len(actions)):
        if not is_over(world):
            act(rules, world, cells[0], actions[move])
            for seat in range(rules.seats):
                report.events[move, seat] = events_of(rules, world, seat)
            settle(rules, world, cells[0])
            for seat in range(rules.seats):
                report.rewards[seat] += world.reward[seat]
    report.idle, report.turn = world.idle, world.turn
    report.terminated, report.truncated = world.terminated, world.truncated


@kernel
def script_seat(compiled: Array, worlds: Array, cells: Array, seat: int, search: Array) -> int:
    return scripted_action(compiled[0], worlds[0], cells[0], seat, search[0])


@kernel
def observe_seats(
    compiled: Array, worlds: Array, cells: Array, observations: Array, legal: Array
) -> None:
    for seat in range(len(observations)):
        observe(compiled[0], worlds[0], cells[0], seat, observations[seat])
        mark_legal(compiled[0], worlds[0], seat, legal[seat])
