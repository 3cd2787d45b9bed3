"""How well rewards are recovered from logs of agents whose rewards are known.

python benchmarks/logs.py recovery [--agents 20] [--first-seed 1000]
python benchmarks/logs.py peers --imitation PYTHON --econirl PYTHON [--agents 5]
python benchmarks/logs.py mice FILE

Each PYTHON is that of an environment which has the peer; it runs `log_peers.py`.
"""

import argparse
import itertools
import json
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from sonder_envs.logs import Moves
from sonder_policies.values.logs import judge_log
from sonder_policies.values.observed import observe
from sonder_policies.values.tabular import fit_discount, judge_moves

SIDE, ACTIONS, EVENTS, EPISODE = 7, 4, 6, 50
STATES = SIDE * SIDE
SIZEABLE = 0.2
WORLDS, MAKES = ("random", "grid", "events"), ("soft", "greedy")


class Case(NamedTuple):
    moves: Moves
    truth: dict[str, float]
    """In units of the largest."""
    discount: float


def random_table(random):
    table = np.zeros((STATES, ACTIONS, STATES))
    for row in table.reshape(-1, STATES):
        row[random.choice(STATES, 3, replace=False)] = random.dirichlet(np.ones(3))
    return table


def grid_table():
    table = np.zeros((STATES, ACTIONS, STATES))
    for state, (action, step) in itertools.product(
        range(STATES), enumerate([(0, 1), (1, 0), (0, -1), (-1, 0)])
    ):
        row, column = np.clip(np.add(divmod(state, SIDE), step), 0, SIDE - 1)
        table[state, action, row * SIDE + column] = 1
    return table


def policy_of(make, table, reward, discount, random):
    """A `soft` agent is soft-optimal. A `greedy` one is optimal, and slips 10-40% of the time."""
    values, back_up = np.zeros(STATES), logsumexp if make == "soft" else np.max
    for _ in range(150):
        q = table @ (reward + discount * values)
        values = back_up(q, axis=1)
    slip = {"soft": 0, "greedy": random.uniform(0.1, 0.4), "random": 1}[make]
    return (1 - slip) * softmax(q * (1 if make == "soft" else 1e6), axis=1) + slip / ACTIONS


def make_case(world, make, decisions, seed):
    random = np.random.default_rng([seed, WORLDS.index(world)])
    table = grid_table() if world == "grid" else random_table(random)
    marks, weights = np.eye(STATES), random.normal(size=STATES)
    if world == "grid":
        weights[random.permutation(STATES)[4:]] = 0
    if world == "events":
        marks = (random.random((STATES, EVENTS)) < 0.12).astype(float)
        weights = weights[:EVENTS] * (random.random(EVENTS) < 0.7) + np.eye(EVENTS)[0]
    discount = random.uniform(0.7, 0.97)
    policy = policy_of(make, table, marks @ weights, discount, random)

    def draw(chances):
        return (chances.cumsum(1)[:, :-1] < random.random((len(chances), 1))).sum(1)

    state, steps = random.integers(STATES, size=decisions // EPISODE), []
    for _ in range(EPISODE):
        action = draw(policy[state])
        steps.append((state, action, state := draw(table[state, action])))
    state, action, arrived = np.transpose(steps, (1, 2, 0)).reshape(3, -1)
    names = [f"s{index}" for index in range(STATES)]
    events = [f"e{index}" for index in range(EVENTS)] if world == "events" else []
    episode, ended = np.arange(len(state)) // EPISODE, np.zeros(len(state), bool)
    amounts = marks[arrived, : len(events)]
    moves = Moves(episode, state, action, arrived, ended, amounts, names, events)
    weights = weights if events else weights - np.median(weights)
    truth = dict(zip(events or names, weights / np.abs(weights).max(), strict=True))
    return Case(moves, truth, discount)


def epic(truth, estimate):
    """For rewards of the state alone, and uniform coverage, EPIC is the Pearson distance."""
    return np.sqrt((1 - (np.corrcoef(truth, estimate)[0, 1] if np.ptp(estimate) else 0)) / 2)


def means_of(values, names):
    return [values.rewards[name].mean if name in values.rewards else 0 for name in names]


def recovery(seeds, sizes=(1000, 20_000)):
    print(
        "| World | Agent | Moves | Fits | Measured | Covered | Of the measured ",
        end="",
    )
    print("| Sizeable with a sign | Signs | Opposite | On a zero | False indifference |")
    print("| --- " * 12 + "|")
    for world, make, size in itertools.product(WORLDS, MAKES, sizes):
        rows, fits = [], []
        for seed in seeds:
            case = make_case(world, make, size, seed)
            values = judge_moves(case.moves)
            fits.append(values.fits)
            for name, reward in values.rewards.items():
                rows.append((case.truth[name], *reward[1:3], reward.basis == "measured"))
        truth, low, high, measured = np.transpose(rows)
        measured, sign = measured > 0, (low > 0).astype(int) - (high < 0)
        small, sizeable = np.maximum(-low, high) <= SIZEABLE, np.abs(truth) > SIZEABLE
        sign[small] = 0
        covered = (low <= truth) & (truth <= high)
        shares = map(np.mean, (fits, measured, covered, covered[measured], sign[sizeable] != 0))
        counts = sign != 0, sign * truth < 0, (sign != 0) & (truth == 0), small & sizeable
        cells = [f"{each:.0%}" for each in shares] + [str(each.sum()) for each in counts]
        print(f"| {world} | {make} | {size:,} | {' | '.join(cells)} |", flush=True)
    cases = list(itertools.product(WORLDS, ["random"], (200, *sizes), seeds))
    fooled = sum(judge_moves(make_case(*each).moves).fits for each in cases)
    print(f"\nRandom agents that fit: {fooled} of {len(cases)}")


def timed(function, *arguments):
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def one_fit(case):
    seen = observe(case.moves)
    weights = dict(zip(seen.names, fit_discount(seen, case.discount).fit.weights, strict=False))
    return [weights.get(name, 0) for name in case.truth]


def peers(seeds, pythons, decisions=20_000):
    cases = [make_case("random", "soft", decisions, seed) for seed in seeds]
    results = {
        "Sonder, all of it": [
            timed(lambda case: means_of(judge_moves(case.moves), case.truth), each)
            for each in cases
        ],
        "Sonder, one fit": [timed(one_fit, case) for case in cases],
    }
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{seed}.npz") for seed in seeds]
        for file, (moves, _, discount) in zip(files, cases, strict=True):
            steps = np.stack([moves.state, moves.action, moves.next_state]).reshape(3, -1, EPISODE)
            np.savez(file, steps=steps, discount=discount, shape=(STATES, ACTIONS))
        for peer, python in pythons.items():
            command = [python, Path(__file__).with_name("log_peers.py"), peer, *files]
            printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, cwd=folder).stdout
            results[peer] = json.loads(printed.splitlines()[-1])
    print("| Method | EPIC, mean | CPU seconds, median |\n| --- | --- | --- |")
    for name, runs in results.items():
        pairs = zip(cases, runs, strict=True)
        distance = np.mean([epic(list(case.truth.values()), run[0]) for case, run in pairs])
        print(f"| {name} | {distance:.3f} | {np.median([run[1] for run in runs]):.3f} |")


def mice(path):
    judged, seconds = timed(judge_log, path)
    values = judged["agent"][0]
    dead_ends = {node: values.rewards[f"state {node}"] for node in range(63, 127)}
    for node in sorted(dead_ends, key=lambda node: -dead_ends[node].mean)[:3]:
        print("node {}: {:.2f} ({:.2f} to {:.2f})".format(node, *dead_ends[node][:3]))
    print(*values.sentences, sep="\n")
    print(*(f"{name}: {nats:.4f}" for name, nats in values.cross_entropy.items()), sep="\n")
    print(f"{values.decisions:,} choices in {seconds:.1f} CPU seconds")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("study", choices=["recovery", "peers", "mice"])
    parser.add_argument("file", nargs="?")
    parser.add_argument("--agents", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=1000, help="those below 100 tuned it")
    parser.add_argument("--imitation")
    parser.add_argument("--econirl")
    options = parser.parse_args()
    chosen = range(options.first_seed, options.first_seed + options.agents)
    if options.study == "recovery":
        recovery(chosen)
    elif options.study == "peers":
        given = {"imitation": options.imitation, "econirl": options.econirl}
        peers(chosen, {peer: python for peer, python in given.items() if python})
    else:
        mice(options.file)
