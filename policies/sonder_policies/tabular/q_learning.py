"""Q-learning in a maze: whole runs of trials, for many seeds, in one kernel."""

from typing import Any, NamedTuple

import numpy as np

from sonder_envs.jit import jit
from sonder_envs.mazes.rules import DIRECTIONS, OUTCOMES, Rules, arrive, move
from sonder_envs.mazes.streams import INITIAL_TABLE, draw_two, stream_for
from sonder_policies.tabular.timing import FADED, FIRST, LAST, LONGEST_GAP, RECENT, SINCE, TIMING
from sonder_policies.tabular.unknowns import GUESSED

UNSEEN = -1
EVENTS = DIRECTIONS * OUTCOMES
"""An event is an action together with its outcome."""

# For each set of tied actions, as bits, tickets dealt out among them: a table lookup is far quicker
# than a branch that the processor cannot predict. Twelve tickets divide evenly among 1 to 4.
TICKETS = 12
TIE_BREAKS = np.array(
    [
        np.resize([action for action in range(DIRECTIONS) if tied >> action & 1], TICKETS)
        for tied in range(2**DIRECTIONS)
    ],
    np.uint8,
)


class Parameters(NamedTuple):
    rate: float
    discount: float
    temperature: float


class Stint(NamedTuple):
    """Consecutive trials of one agent from one start."""

    agent: int
    purpose: int
    start: int
    start_state: int
    first_trial: int
    trials: int


class Counts(NamedTuple):
    """Weighted counts of events. Only states that were visited have a row."""

    row_of: np.ndarray  # (seeds, states), or UNSEEN
    rows: np.ndarray  # (capacity, EVENTS)
    used: int
    timing: np.ndarray  # (capacity, EVENTS * TIMING), or no columns if the rule reads none


@jit(inline="always")
def larger(first: float, second: float) -> float:
    """One instruction, where `max` also looks for NaN."""
    return first if first > second else second


@jit(inline="always")
def best_value(table: np.ndarray, state: int) -> float:
    return larger(
        larger(table[state, 0], table[state, 1]), larger(table[state, 2], table[state, 3])
    )


@jit(inline="always")
def greedy_action(table: np.ndarray, state: int, luck: float) -> int:
    """The best action, with ties broken at random."""
    best = best_value(table, state)
    tied = 0
    for action in range(DIRECTIONS):
        tied |= (table[state, action] == best) << action
    return TIE_BREAKS[tied, np.uint64(luck * TICKETS)]


@jit(inline="always")
def boltzmann_action(table: np.ndarray, state: int, temperature: float, luck: float) -> int:
    best = best_value(table, state)
    total = 0.0
    for action in range(DIRECTIONS):
        total += np.exp((table[state, action] - best) / temperature)
    left = luck * total
    chosen = 0
    for action in range(DIRECTIONS - 1):
        left -= np.exp((table[state, action] - best) / temperature)
        chosen += left >= 0
    return chosen


@jit()
def run_trial(
    rules: Rules,
    blocked_from: np.ndarray,
    trial: int,
    start: int,
    stream: np.uint64,
    table: np.ndarray,
    parameters: Parameters,
    trail: np.ndarray,
) -> tuple[int, bool, bool]:
    """Returns the steps taken, whether a goal was reached, and whether the table was dropped for
    a wrong guess. `trail` gets each state and event."""
    rate, discount, temperature = parameters
    # Unsigned, which spares a check for negative indices at every lookup.
    state: Any = np.uint32(start)
    steps, done, dropped = 0, rules.is_goal[state], False
    while not done and steps < rules.max_steps:
        if table[state, 0] == GUESSED:
            table.fill(0.0)
            dropped = True
        stream, choice, luck = draw_two(stream)
        if temperature > 0:
            action = boltzmann_action(table, state, temperature, choice)
        else:
            action = greedy_action(table, state, choice)
        outcome = move(rules, blocked_from, trial, state, action, luck)
        next_state, reward, done = arrive(rules, state, outcome)
        target = reward if done else reward + discount * best_value(table, next_state)
        table[state, action] += rate * (target - table[state, action])
        trail[steps, 0], trail[steps, 1] = state, action * OUTCOMES + outcome
        state = next_state
        steps += 1
    return steps, done, dropped


@jit()
def run_trials(
    rules: Rules,
    blocked_from: np.ndarray,
    seeds: np.ndarray,
    stint: Stint,
    tables: np.ndarray,
    parameters: Parameters,
    counts: Counts,
    weights: np.ndarray,
    touched: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, Counts]:
    """Returns steps and arrivals, both (seeds, trials), and the counts, which may have grown.

    Each trial's events are counted with its entry of `weights`; 0 leaves them out. Unless
    `touched` is empty, each visited state is marked in it: (seeds, states).
    """
    steps = np.empty((len(seeds), stint.trials), np.int32)
    arrived = np.empty((len(seeds), stint.trials), np.bool_)
    trail = np.empty((rules.max_steps, 2), np.uint32)
    row_of, rows, used, timing = counts
    for run, seed in enumerate(seeds):
        table, blocked = tables[run], blocked_from[run % len(blocked_from)]
        for index in range(stint.trials):
            trial = stint.first_trial + index
            stream = stream_for(seed, stint.purpose, stint.agent, stint.start, trial)
            taken, arrived[run, index], dropped = run_trial(
                rules, blocked, trial, stint.start_state, stream, table, parameters, trail
            )
            steps[run, index] = taken
            if len(touched):
                if dropped:
                    touched[run].fill(True)
                for step in range(taken):
                    touched[run, trail[step, 0]] = True
            if weights[index] > 0:
                if min(used + taken, row_of.size) > len(rows):
                    capacity = min(2 * (used + taken), row_of.size)
                    rows = _enlarged(rows, used, capacity)
                    timing = _enlarged(timing, used, capacity)
                used = _count(row_of[run], rows, used, trail[:taken], weights[index])
                if timing.shape[1]:
                    _time(row_of[run], timing, trail[:taken], trial)
    return steps, arrived, Counts(row_of, rows, used, timing)


@jit()
def _count(
    row_of: np.ndarray, rows: np.ndarray, used: int, trail: np.ndarray, weight: float
) -> int:
    for step in range(len(trail)):
        state, event = trail[step, 0], trail[step, 1]
        if row_of[state] == UNSEEN:
            row_of[state] = used
            used += 1
        rows[row_of[state], event] += weight
    return used


@jit()
def _time(row_of: np.ndarray, timing: np.ndarray, trail: np.ndarray, trial: int) -> None:
    for step in range(len(trail)):
        row, at = row_of[trail[step, 0]], trail[step, 1] * TIMING
        is_new = timing[row, at + RECENT] == 0
        timing[row, at + FIRST] = trial if is_new else timing[row, at + FIRST]
        # Clipped at both ends, since a checkpoint may be a stranger's.
        gap = min(max(trial - int(timing[row, at + LAST]), 0), LONGEST_GAP)
        for fade in range(TIMING - RECENT):
            timing[row, at + RECENT + fade] = timing[row, at + RECENT + fade] * FADED[gap, fade] + 1
        first_event = trail[step, 1] // OUTCOMES * OUTCOMES
        for event in range(first_event, first_event + OUTCOMES):
            timing[row, event * TIMING + SINCE] += 1
        timing[row, at + LAST], timing[row, at + SINCE] = trial, 0


@jit()
def _enlarged(rows: np.ndarray, used: int, capacity: int) -> np.ndarray:
    enlarged = np.zeros((capacity, rows.shape[1]), rows.dtype)
    # Numba takes seconds to compile the same copy written as a slice.
    for row in range(used):
        for column in range(rows.shape[1]):
            enlarged[row, column] = rows[row, column]
    return enlarged


@jit()
def list_transitions(
    rules: Rules, counts: Counts, scale: float, now: int
) -> tuple[np.ndarray, ...]:
    """The counted events as the agent observed them, in the columns of an `Experience`."""
    size = counts.used * EVENTS + 1
    origin, actions = np.empty(size, np.int32), np.empty(size, np.int8)
    target, ended = np.empty(size, np.int32), np.empty(size, np.bool_)
    rewards, weights = np.empty(size), np.empty(size)
    timing = np.empty((size, counts.timing.shape[1] // EVENTS), np.float32)
    runs, states = counts.row_of.shape
    at = 0
    for run in range(runs):
        for state in range(states):
            row = counts.row_of[run, state]
            if row == UNSEEN:
                continue
            for action in range(DIRECTIONS):
                for outcome in range(OUTCOMES):
                    # Writing every event and keeping the seen ones spares a branch.
                    next_state, rewards[at], ended[at] = arrive(rules, state, outcome)
                    origin[at], target[at] = run * states + state, run * states + next_state
                    actions[at] = action
                    event = action * OUTCOMES + outcome
                    weights[at] = counts.rows[row, event] * scale
                    for part in range(timing.shape[1]):
                        since = now if part <= LAST else 0
                        timing[at, part] = counts.timing[row, event * TIMING + part] - since
                    at += weights[at] > 0
    return (
        origin[:at],
        actions[:at],
        rewards[:at],
        target[:at],
        ended[:at],
        weights[:at],
        timing[:at],
    )


@jit()
def fill_at_random(
    tables: np.ndarray, seeds: np.ndarray, agent: int, low: float, high: float
) -> None:
    for run, seed in enumerate(seeds):
        stream = stream_for(seed, INITIAL_TABLE, agent, 0, 0)
        for state in range(tables.shape[1]):
            for action in range(DIRECTIONS):
                stream, luck, _ = draw_two(stream)
                tables[run, state, action] = low + luck * (high - low)
