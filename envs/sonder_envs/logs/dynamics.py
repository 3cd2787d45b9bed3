"""Whether a log with no next states is in order: an action should tell where it led."""

import numpy as np

from sonder_envs.arrays import Array
from sonder_envs.errors import InputError
from sonder_envs.logs.counting import BLANK, CLEARLY, count, numbered, surprise
from sonder_envs.logs.order import Order
from sonder_envs.logs.roles import PART_THEM
from sonder_envs.logs.sequence import AS_THEY_STAND

MOST_MIXED, SAMPLE, FEWEST_CHOICES = 64, 20_000, 100
IN_ORDER = "put the rows in the order of play"


class Steps:
    """The first rows whose episodes go on, each with the row that follows it."""

    def __init__(self, order: Order) -> None:
        self.order, self.move = order, numbered(order.state, order.action)
        self.now = np.flatnonzero(order.goes_on & (order.action[order.following] != BLANK))[:SAMPLE]
        self.then = order.following[self.now]

    def nats(self, context: Array, rows: Array) -> float:
        """Of the states of these rows."""
        return surprise(context, self.order.state[rows], len(self.order.states))

    def look_back(self, share: float) -> bool:
        """Whether an action explains that share of the last state, and far less of the next."""
        state, move, now, then = self.order.state, self.move, self.now, self.then
        ahead = self.nats(state[now], then) - self.nats(move[now], then)
        behind = (before := self.nats(state[then], now)) - self.nats(move[then], now)
        return behind > CLEARLY + max(2 * ahead, share * before)

    def are_by_action(self) -> bool:
        """An agent that stops at last also has its actions in order, but changes only once."""
        steps = np.sign(self.order.action[self.then] - self.order.action[self.now])
        episodes = count(self.order.episode[self.now])
        return bool(abs(steps.sum()) == np.count_nonzero(steps) > max(CLEARLY, episodes))

    def lag(self) -> int:
        """How many rows on a move's outcome stands."""
        move, later = self.move[self.now], self.then
        if self.nats(move, later) < self.nats(0 * move, later) / 2 + CLEARLY:
            return 1
        for lag in range(2, MOST_MIXED + 1):
            later = np.where(later == BLANK, BLANK, self.order.after[later])
            kept = later != BLANK
            near, far = (self.nats(move[kept], each[kept]) for each in (self.then, later))
            if far + CLEARLY < 0.7 * near:
                return lag
        return 1

    def lead_nowhere(self) -> bool:
        """Whether the agent chooses by its state, and yet any other choice tells as much."""
        state, action = self.order.state[self.now], self.order.action[self.now]
        drawn, other = np.random.default_rng(0).random(len(state)), np.empty_like(action)
        other[np.argsort(state, kind="stable")] = action[np.lexsort((drawn, state))]
        if (other != action).sum() < FEWEST_CHOICES or count(state, action) > len(state) / 5:
            return False
        by_state, overall = (surprise(each, action, count(action)) for each in (state, 0 * state))
        true, false = (self.nats(numbered(state, each), self.then) for each in (action, other))
        # Sorting by state leaves a trace of the moves, where the agent mostly goes the same way.
        steps = np.sign(self.order.state[self.then] - state)
        is_sorted = abs(steps.sum()) == np.count_nonzero(steps) < len(steps)
        share = 0.75 if is_sorted else 0.97
        return by_state + CLEARLY < 0.97 * overall and true > share * false


def check_moves(order: Order, is_timed: bool) -> None:
    steps = Steps(order)
    if count(steps.move[steps.now]) >= 0.9 * len(steps.now):
        return
    if steps.look_back(0.5 if is_timed else 0.1):
        problem = (
            "each action tells where the agent came from, and not where it went. The newest row "
            "comes first, or a row holds the state after its action; put that right"
        )
    elif is_timed:
        return
    elif steps.are_by_action():
        problem = f"each episode seems to be sorted by its actions; {IN_ORDER}"
    elif (lag := steps.lag()) > 1:
        problem = (
            f"each move leads to the state {lag} rows on, as if {lag} agents or environments "
            f"were mixed; {PART_THEM}"
        )
    elif steps.lead_nowhere():
        problem = (
            "it has no clock, and its actions tell nothing of the next row's state, as if the rows "
            f"were shuffled or sorted by another column; {IN_ORDER}"
        )
    else:
        return
    raise InputError(f"{problem}; or, {AS_THEY_STAND}")
