"""Logs of a walker on a small field, and what a reading of one holds."""

import ast
import re

import numpy as np
import pandas as pd

from sonder_envs.logs import read_log

SIDE, CHEESE, SHOCK = 4, 15, 6
ROW, COLUMN = np.divmod(np.arange(SIDE**2)[:, None], SIDE)
EDGES = 0, SIDE - 1
LEADS = np.add(ROW, [0, 1, 0, -1]).clip(*EDGES) * SIDE + np.add(COLUMN, [1, 0, -1, 0]).clip(*EDGES)
EVENTS, TASTE = ["cheese", "shock"], (0.35, 0.35, 0.15, 0.15)


def walk(episodes=40, seed=0, start=None, ends=False, slip=0.0, taste=TASTE, is_keen=False):
    """Episodes last up to 12 moves. With `ends`, the cheese and the shock end them.

    Only a keen walker looks where it goes.
    """
    random, rows = np.random.default_rng(seed), []
    starts = np.setdiff1d(np.arange(SIDE**2), [CHEESE, SHOCK]) if start is None else [start]
    for episode in range(episodes):
        state = random.choice(starts)
        for step, action in enumerate(random.choice(4, 12, p=taste)):
            if is_keen and LEADS[state, action] in (state, SHOCK):
                action = LEADS[state].argmax()
            after = LEADS[state, random.integers(4) if random.random() < slip else action]
            ended = ends and after in (CHEESE, SHOCK)
            rows.append((episode, step, state, action, after, ended, step == 11 and not ended))
            state = after
            if ended:
                break
    names = ["episode", "step", "state", "action", "next_state", "terminated", "truncated"]
    log = pd.DataFrame(rows, columns=names)
    return log.assign(cheese=(log.next_state == CHEESE) * 1, shock=(log.next_state == SHOCK) * 1)


def pair(name="agent", labels=("ann", "bob")):
    """Two walkers who take turns."""
    logs = walk(), walk(seed=1, taste=(0.15, 0.15, 0.35, 0.35))
    both = pd.concat(log.assign(**{name: label}) for log, label in zip(logs, labels, strict=True))
    return both.sort_values(["episode", "step"], kind="stable").reset_index(drop=True)


def meaning(source, **said):
    """For each agent: its episodes, each as its moves."""
    found = {}
    for name, moves in read_log(source, **said).items():
        states, episodes = [*moves.states, None], {}
        for episode, state, action, after, ended, amounts in zip(*moves[:6], strict=True):
            events = {n: amount for n, amount in zip(moves.events, amounts, strict=True) if amount}
            move = states[state], int(action), states[after], bool(ended), events
            episodes.setdefault(episode, []).append(move)
        found[name] = list(episodes.values())
    return found


def offered(error):
    """The first keywords that a refusal offers."""
    text = re.search(r"in Python(?:: (.*)|, (.*?\})\))", str(error))
    call = ast.parse(f"f({text[1] or text[2]})", mode="eval").body
    return {each.arg: ast.literal_eval(each.value) for each in call.keywords}
