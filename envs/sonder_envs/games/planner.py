"""The `planner` script: value iteration on the seat's own reward table.

A prize is an item or a pellet that pays. A state is a cell, and which of the few most tempting
prizes are left; any other prize counts only as a place to stop. The other agents are taken to stand
still. Rewards count from that of `step`, which is what a round pays when nothing else does.
"""

import numpy as np

from sonder_envs.games.paths import PLANNED_PRIZES, PRIZE_SETS, UNREACHABLE, path
from sonder_envs.games.rng import derive, uniform
from sonder_envs.games.rules import BLURRING, destination, is_legal, move_key
from sonder_envs.games.state import MAX_CELLS, Array, Record, kernel, side_kernel, unsigned
from sonder_envs.games.symbols import DOOR, FLOOR, PELLET, STAY, WALL
from sonder_envs.games.things import in_company

# Pacing on terrain that pays raises values for ever, by less and less. So a gain is not passed on
# if it is under this share of the cost of a round's delay, or after this many visits to each cell.
TOLERANCE, MOST_VISITS = 0.01, 256
TIE = 1e-9
# Distances are blurred by up to so many steps when the prizes are chosen. Or else two cells could
# each choose prizes whose best route starts with the other, and hold it for ever.
BLUR = 4
ALL_LEFT = PRIZE_SETS - 1


@side_kernel
def planner(rules: Record, world: Record, cells: Array, seat: int, searches: Record) -> int:
    """The best actions, as bits."""
    plan, discount, here = searches.plan, rules.discount[seat], world.cell[seat]
    queued = survey(rules, world, cells, seat, searches)
    choose_prizes(rules, plan)
    iterate(rules, world, plan, discount, queued)
    onward = -np.inf
    for action in range(STAY):
        if is_legal(rules, world, seat, action):
            onward = max(onward, plan.value[destination(rules, world, here, action), ALL_LEFT])
    waiting = gain(rules, seat, FLOOR, in_company(rules, world, seat, here))
    staying = waiting + discount * max(onward, waiting / (1 - discount))
    enough = max(onward, staying) - TIE * abs(max(onward, staying))
    actions = (staying >= enough) << STAY
    for action in range(STAY):
        if is_legal(rules, world, seat, action):
            value = plan.value[destination(rules, world, here, action), ALL_LEFT]
            actions |= (value >= enough) << action
    return actions


@kernel
def gain(rules: Record, seat: int, kind: int, company: int) -> float:
    """What a round in which `seat` steps on `kind` pays above a plain one."""
    place = (seat, kind, company)
    return rules.cell_reward[place] - rules.step_reward[seat] * rules.cell_is_paid[place]


@kernel
def survey(rules: Record, world: Record, cells: Array, seat: int, searches: Record) -> int:
    """Values each cell as a place to enter and stay. Returns how many cells it has queued."""
    plan, discount, queued = searches.plan, rules.discount[seat], 0
    key = derive(move_key(rules, world, seat), BLURRING)
    for cell in range(rules.area):
        kind = cells[cell]
        plan.appeal[cell], plan.bit[cell] = 0.0, 0
        if kind in (WALL, DOOR):
            continue
        company = in_company(rules, world, seat, cell)
        entering, waiting = gain(rules, seat, kind, company), gain(rules, seat, FLOOR, company)
        plan.gain[cell], plan.prize[cell] = entering, 0.0
        if PELLET <= kind < rules.first_terrain and entering > waiting:
            plan.gain[cell], plan.prize[cell] = waiting, entering - waiting
            steps = path(rules, world, searches, world.cell[seat], cell, UNREACHABLE)[1]
            delay = discount ** (steps + BLUR * uniform(key, cell))
            plan.appeal[cell] = plan.prize[cell] * delay * (steps < UNREACHABLE)
        for left in range(PRIZE_SETS):
            plan.value[cell, left] = entering + waiting * discount / (1 - discount)
        plan.queue[queued], plan.is_queued[cell] = cell, True
        queued += 1
    return queued


@kernel
def choose_prizes(rules: Record, plan: Record) -> None:
    """Gives each of the most tempting prizes a bit. Without that bit, a state has had the prize."""
    for number in range(PLANNED_PRIZES):
        best = unsigned(0)
        for cell in range(rules.area):
            best = unsigned(cell) if plan.appeal[cell] > plan.appeal[best] else best
        if plan.appeal[best] > 0:
            plan.appeal[best], plan.bit[best] = 0.0, 1 << number
            for left in range(PRIZE_SETS):
                plan.value[best, left] -= plan.prize[best] * (left & plan.bit[best] == 0)


@kernel
def iterate(rules: Record, world: Record, plan: Record, discount: float, queued: int) -> None:
    """Passes each queued cell's values on to its neighbours, until none of them gains."""
    margin, visits, most = TOLERANCE * (1 - discount), 0, MOST_VISITS * queued
    while visits < min(queued, most):
        cell = plan.queue[unsigned(visits) % unsigned(MAX_CELLS)]
        plan.is_queued[cell] = False
        visits += 1
        for action in range(STAY):
            before = destination(rules, world, cell, action)
            has_gained = before != cell and back_up(plan, before, cell, discount, margin)
            if has_gained and not plan.is_queued[before]:
                plan.queue[unsigned(queued) % unsigned(MAX_CELLS)] = before
                plan.is_queued[before] = True
                queued += 1


@kernel
def back_up(plan: Record, cell: int, after: int, discount: float, margin: float) -> bool:
    """Raises the values of entering `cell` to those of going on to `after`, where that is more."""
    bit, paid, has_gained = plan.bit[cell], plan.gain[cell], False
    # Most cells have no bit, and a loop of their own lets them take all the sets at once.
    for left in range(0 if bit else PRIZE_SETS):
        has_gained |= lift(plan, cell, left, paid + discount * plan.value[after, left], margin)
    for left in range(PRIZE_SETS if bit else 0):
        onward = discount * plan.value[after, unsigned(left & ~bit)]
        prize = plan.prize[cell] if left & bit else 0.0
        has_gained |= lift(plan, cell, left, paid + prize + onward, margin)
    return has_gained


@kernel
def lift(plan: Record, cell: int, left: int, value: float, margin: float) -> bool:
    before = plan.value[cell, left]
    plan.value[cell, left] = value if value > before else before
    return value > before + margin * abs(value)
