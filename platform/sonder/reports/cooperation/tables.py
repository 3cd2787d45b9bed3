"""A run's outcome in words and rows, for the terminal and the report alike."""

from typing import Any

import numpy as np

from sonder.reports.tables import Table
from sonder.runs.estimates import digits_for, estimate, format_estimate
from sonder_policies.tabular.settings import tasks_differ


def comparison(summary: dict[str, Any]) -> Table:
    metrics = summary["metrics"]
    arms = {"alone_": "learning alone"}
    if summary["sharing"] != "none":
        arms[""] = summary["sharing"]
    columns = {"Test steps": ("test_steps", 1), "Over the optimum": ("excess_steps", 1)}
    finished = "Trials finished"
    if "test_return" in metrics:
        columns = {"Test return": ("test_return", _digits(metrics)), "Steps": ("test_steps", 1)}
        # An episode may terminate in failure, so this is no rate of success.
        finished = "Not cut short"
    rows = [
        (
            name,
            *(format_estimate(metrics[prefix + key], digits) for key, digits in columns.values()),
            f"{metrics[f'{prefix}finished']['mean']:.1%}",
        )
        for prefix, name in arms.items()
    ]
    if "optimal_steps" in metrics:
        rows.append(("optimum", format_estimate(metrics["optimal_steps"], 1), "", ""))
    return Table(["", *columns, finished], rows)


def verdict(summary: dict[str, Any]) -> str:
    metrics, rule = summary["metrics"], summary["sharing"]
    if in_maze := "steps_saved" in metrics:
        gained, digits = metrics["steps_saved"], 1
        words = ("{} steps saved", "saved {} steps", "cost {} more steps")
    else:
        gained, digits = metrics["return_gained"], _digits(metrics)
        words = ("{} more return", "gained {} in return", "earned {} less")
    if in_maze and max(metrics["finished"]["mean"], metrics["alone_finished"]["mean"]) < 0.5:
        caveat = " Most test trials ran out of steps: raise trials.training or maze.max_steps."
    else:
        caveat = "" if gained["low"] is not None else " This is one seed, so it has no interval."
    if rule == "none":
        return f"The agents learned alone.{caveat}"
    gain = format_estimate(gained, digits)
    if gained["mean"] == 0 or (gained["low"] is not None and gained["low"] <= 0 <= gained["high"]):
        return f"{rule} made no clear difference: {words[0].format(gain)} a trial.{caveat}"
    if gained["mean"] > 0:
        return f"{rule} {words[1].format(gain)} a trial over learning alone.{caveat}"
    cost = format_estimate(estimate(-np.array(gained["per_seed"])), digits)
    return f"{rule} {words[2].format(cost)} a trial than learning alone.{caveat}"


def warning(summary: dict[str, Any]) -> str:
    """That agents' tasks differ, or nothing."""
    if not (found := summary.get("tasks_differ")):
        return ""
    seen = f"Such a difference showed in {found['seeds']} of {len(summary['seeds'])} seeds."
    return f"{tasks_differ(summary['sharing'], found['agents'])} {seen}"


def _digits(metrics: dict[str, Any]) -> int:
    return digits_for(metrics[name]["mean"] for name in ("test_return", "alone_test_return"))
