"""The `planner` script: value iteration over the map, on the seat's own reward table.

A cell's value is that of the best route found that starts by entering it. Each route keeps the set
of the prizes on it, so that none pays twice. The other agents are taken to stand still. Rewards
count from that of `step`, which is what a round pays when nothing else does.
"""

import numpy as np

from sonder_envs.games.rules import destination, is_legal
from sonder_envs.games.state import MAX_CELLS, Array, Record, kernel, side_kernel, unsigned
from sonder_envs.games.symbols import DOOR, FLOOR, PELLET, STAY, WALL
from sonder_envs.games.things import in_company

# Gains under this share of the cost of one round's delay are not passed on.
TOLERANCE = 0.01
# Pacing on terrain that pays improves a route for ever, by less and less.
MOST_VISITS = 64
TIE = 1e-9

PLAN = np.dtype(
    [
        # For entering each cell: what it pays every time, and what it pays only once.
        ("gain", "f8", MAX_CELLS),
        ("prize", "f8", MAX_CELLS),
        ("value", "f8", MAX_CELLS),
        # Its prize as a bit, and those on its route. Prizes that share a bit are undervalued.
        ("bit", "u8", MAX_CELLS),
        ("route", "u8", MAX_CELLS),
        # A ring of the cells whose neighbours have not yet heard of their value.
        ("queue", "u2", MAX_CELLS),
        ("is_queued", "u1", MAX_CELLS),
    ],
    align=True,
)


@side_kernel
def planner(rules: Record, world: Record, cells: Array, seat: int, plan: Record) -> int:
    """The best actions, as bits."""
    discount, here = rules.discount[seat], world.cell[seat]
    improve(rules, world, plan, discount, survey(rules, world, cells, seat, plan))
    onward = -np.inf
    for action in range(STAY):
        if is_legal(rules, world, seat, action):
            onward = max(onward, plan.value[destination(rules, world, here, action)])
    waiting = gain(rules, seat, FLOOR, in_company(rules, world, seat, here))
    staying = waiting + discount * max(onward, waiting / (1 - discount))
    best = max(onward, staying)
    enough = best - TIE * abs(best)
    actions = (staying >= enough) << STAY
    for action in range(STAY):
        if is_legal(rules, world, seat, action):
            actions |= (plan.value[destination(rules, world, here, action)] >= enough) << action
    return actions


@kernel
def gain(rules: Record, seat: int, kind: int, company: int) -> float:
    """What a round in which `seat` steps on `kind` pays above a plain one."""
    place = (seat, kind, company)
    return rules.cell_reward[place] - rules.step_reward[seat] * rules.cell_is_paid[place]


@kernel
def survey(rules: Record, world: Record, cells: Array, seat: int, plan: Record) -> int:
    """Values each cell as a place to enter and stay. Returns how many cells it has queued."""
    discount, queued, prizes = rules.discount[seat], 0, 0
    for cell in range(rules.area):
        kind = cells[cell]
        if kind in (WALL, DOOR):
            continue
        company = in_company(rules, world, seat, cell)
        entering, waiting = gain(rules, seat, kind, company), gain(rules, seat, FLOOR, company)
        is_prize = PELLET <= kind < rules.first_terrain and entering > waiting
        plan.gain[cell] = waiting if is_prize else entering
        plan.prize[cell] = entering - plan.gain[cell]
        plan.value[cell] = entering + waiting * discount / (1 - discount)
        plan.bit[cell] = plan.route[cell] = np.uint64(is_prize) << np.uint64(prizes % 64)
        prizes += is_prize
        plan.queue[queued], plan.is_queued[cell] = cell, True
        queued += 1
    return queued


@kernel
def improve(rules: Record, world: Record, plan: Record, discount: float, queued: int) -> None:
    """Offers each queued cell's route to its neighbours, until none of them gains."""
    margin, visits, most = TOLERANCE * (1 - discount), 0, MOST_VISITS * queued
    while visits < min(queued, most):
        cell = plan.queue[unsigned(visits) % unsigned(MAX_CELLS)]
        plan.is_queued[cell] = False
        visits += 1
        onward, route = discount * plan.value[cell], plan.route[cell]
        for action in range(STAY):
            before = destination(rules, world, cell, action)
            # A prize that the route takes anyway gains only by coming two rounds sooner, or more.
            share = 1 - discount**2 if route & plan.bit[before] else 1.0
            value = plan.gain[before] + share * plan.prize[before] + onward
            if before != cell and value > plan.value[before] + margin * abs(value):
                plan.value[before], plan.route[before] = value, route | plan.bit[before]
                if not plan.is_queued[before]:
                    plan.queue[unsigned(queued) % unsigned(MAX_CELLS)] = before
                    plan.is_queued[before] = True
                    queued += 1
