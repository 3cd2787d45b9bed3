"""The kernel for a batch of one, whose episode is left as it ends."""

from sonder_envs.games.simultaneous.rules import is_idle, play
from sonder_envs.games.state import Array, kernel


@kernel
def play_round(
    compiled: Array, worlds: Array, cells: Array, tables: Array, extras: Array, actions: Array
) -> None:
    """`actions` are [seats, 1]. Also sets `world.idle`."""
    rules, parts, world, extra = compiled[0], tables[0], worlds[0], extras[0]
    play(rules, parts, world, extra, cells[0], actions[:, 0])
    world.idle = 0
    for seat in range(int(rules.seats)):
        world.idle |= is_idle(parts, extra, seat) << seat
