"""The wrongs that each agent has suffered, which no rule reads but reciprocators answer.

A world keeps them, so that a script is a function of the state alone. An agent is wronged when
another takes an item of its own, zaps it, or takes one of the last items of a patch; and when no
other has cleaned a dirty river for a while.
"""

from sonder_envs.games.state import Record, kernel

# Every third wrong provokes a generous reciprocator.
PATIENCE = 3
# An item that needs neighbours to grow is among the last if it has fewer than this.
FEW_NEAR = 2
# Cleaning is judged once in so many rounds, if the dirt is this share of what stops growth.
SHIFT, DIRTY = 50, 0.5


@kernel
def wrong(world: Record, extra: Record, seat: int) -> None:
    extra.wrongs[seat] += 1
    extra.wronged_at[seat] = world.round + 1
    if extra.wrongs[seat] % PATIENCE == 0:
        extra.provoked_at[seat] = world.round + 1


@kernel
def wrong_the_others(rules: Record, world: Record, extra: Record, seat: int) -> None:
    for other in range(rules.seats):
        if other != seat:
            wrong(world, extra, other)


@kernel
def judge_cleaning(rules: Record, parts: Record, world: Record, extra: Record) -> None:
    if (world.round + 1) % SHIFT or extra.dirt < DIRTY * parts.most_dirt:
        return
    for seat in range(rules.seats):
        is_helped = False
        for other in range(rules.seats):
            is_helped |= (other != seat) & (extra.cleaned_at[other] > world.round + 1 - SHIFT)
        if not is_helped:
            wrong(world, extra, seat)
