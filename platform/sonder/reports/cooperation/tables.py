"""A run's outcome in words and rows, for the terminal and the report alike."""

from typing import Any

import numpy as np

from sonder.runs.columns import column, decimals, figure
from sonder.runs.estimates import estimate
from sonder.tables import Cell, Table
from sonder_policies.tabular.settings import advice_on_tasks

RUNS_LISTED = 8
DOUBTS = {
    "moves": ("Others doubted the moves of {}, in {}.", "No agent's moves were doubted in {}."),
    "task": (
        "The task of {} was not taken to be the team's, in {}.",
        "No agent was left out of the team's task in {}.",
    ),
}


def comparison(summary: dict[str, Any]) -> Table:
    metrics = summary["metrics"]
    arms = {"alone_": "learning alone"}
    if summary["sharing"] != "none":
        arms[""] = summary["sharing"]
    names = {"Test steps": "test_steps", "Over the optimum": "excess_steps"}
    finished = "Trials finished"
    if "test_return" in metrics:
        names = {"Test return": "test_return", "Steps": "test_steps"}
        # An episode may terminate in failure, so this is no rate of success.
        finished = "Not cut short"
    columns = [column([metrics[arm + name] for arm in arms], name) for name in names.values()]
    shares = [Cell(f"{(share := metrics[f'{arm}finished'])['mean']:.1%}", share) for arm in arms]
    rows = list(zip(arms.values(), *columns, shares, strict=True))
    if "optimal_steps" in metrics:
        optimum = figure(metrics["optimal_steps"], _digits(metrics, "test_steps"))
        rows.append(("optimum", optimum, "", ""))
    return Table(["", *names, finished], rows, 1, f"{summary['scenario']}: results")


def verdict(summary: dict[str, Any]) -> str:
    metrics, rule = summary["metrics"], summary["sharing"]
    if in_maze := "steps_saved" in metrics:
        gained, digits = metrics["steps_saved"], _digits(metrics, "test_steps")
        words = ("{} steps saved", "saved {} steps", "cost {} more steps")
    else:
        gained, digits = metrics["return_gained"], _digits(metrics, "test_return")
        words = ("{} more return", "gained {} in return", "earned {} less")
    if in_maze and max(metrics["finished"]["mean"], metrics["alone_finished"]["mean"]) < 0.5:
        caveat = " Most test trials ran out of steps: raise trials.training or maze.max_steps."
    else:
        caveat = "" if gained["low"] is not None else " This is one seed, so it has no interval."
    if rule == "none":
        return f"The agents learned alone.{caveat}"
    gain = figure(gained, digits)
    if gained["mean"] == 0 or (gained["low"] is not None and gained["low"] <= 0 <= gained["high"]):
        return f"{rule} made no clear difference: {words[0].format(gain)} a trial.{caveat}"
    if gained["mean"] > 0:
        return f"{rule} {words[1].format(gain)} a trial over learning alone.{caveat}"
    cost = figure(estimate(-np.array(gained["per_seed"])), digits)
    return f"{rule} {words[2].format(cost)} a trial than learning alone.{caveat}"


def findings(summary: dict[str, Any]) -> list[str]:
    """Who was doubted, and whether agents' tasks differ."""
    seeds, said = len(summary["seeds"]), []
    for kind, counts in summary.get("doubted", {}).items():
        said.append(_doubts(np.array(counts), seeds, *DOUBTS[kind]))
    found = summary.get("tasks_differ")
    # What trusted did about a difference is said above, and one that is seldom seen is no news.
    if found and (not said or 2 * found["seeds"] > seeds):
        first, second = found["agents"]
        text = f"In {found['seeds']} of {seeds} seeds, tasks such as those of agents {first} and "
        said.append(f"{text}{second} plainly differ{advice_on_tasks(summary['sharing'])}.")
    return said


def _doubts(counts: np.ndarray, seeds: int, some: str, nobody: str) -> str:
    """From the number of seeds in which each agent was doubted."""
    usual = np.flatnonzero(2 * counts > seeds)
    if not len(usual):
        limit = f"more than {counts.max()} of {seeds} seeds" if counts.any() else "any seed"
        return nobody.format(limit)
    least = counts[usual].min()
    often = f"{'at least ' if least < counts[usual].max() else ''}{least} of {seeds} seeds"
    return some.format(named("agent", usual), f"{often}{' each' * (len(usual) > 1)}")


def named(noun: str, numbers: np.ndarray) -> str:
    """As `agents 0-4, 6`."""
    if not len(numbers):
        return f"no {noun}"
    runs = np.split(numbers, np.flatnonzero(np.diff(numbers) > 1) + 1)
    listed = [f"{run[0]}" if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs]
    more = sum(map(len, runs[RUNS_LISTED:]))
    text = f"{noun}{'s' * (len(numbers) > 1)} {', '.join(listed[:RUNS_LISTED])}"
    return f"{text} and {more} more" if more else text


def _digits(metrics: dict[str, Any], name: str) -> int:
    return decimals([metrics[name], metrics[f"alone_{name}"]])
