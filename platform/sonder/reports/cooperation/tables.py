"""A run's outcome in words and rows, for the terminal and the report alike."""

from typing import Any

import numpy as np

from sonder.reports.tables import Table
from sonder.runs.estimates import estimate, format_estimate


def comparison(summary: dict[str, Any]) -> Table:
    metrics = summary["metrics"]
    arms = {"alone_": "learning alone"}
    if summary["sharing"] != "none":
        arms[""] = summary["sharing"]
    rows = [
        (
            name,
            format_estimate(metrics[f"{prefix}test_steps"], 1),
            format_estimate(metrics[f"{prefix}excess_steps"], 1),
            f"{metrics[f'{prefix}finished']['mean']:.1%}",
        )
        for prefix, name in arms.items()
    ]
    rows.append(("optimum", format_estimate(metrics["optimal_steps"], 1), "", ""))
    return Table(["", "Test steps", "Over the optimum", "Trials finished"], rows)


def verdict(summary: dict[str, Any]) -> str:
    metrics, rule = summary["metrics"], summary["sharing"]
    saved = metrics["steps_saved"]
    if max(metrics["finished"]["mean"], metrics["alone_finished"]["mean"]) < 0.5:
        caveat = " Most test trials ran out of steps: raise trials.training or maze.max_steps."
    else:
        caveat = "" if saved["low"] is not None else " This is one seed, so it has no interval."
    if rule == "none":
        return f"The agents learned alone.{caveat}"
    gain = format_estimate(saved, 1)
    if saved["mean"] == 0 or (saved["low"] is not None and saved["low"] <= 0 <= saved["high"]):
        return f"{rule} made no clear difference: {gain} steps saved a trial.{caveat}"
    if saved["mean"] > 0:
        return f"{rule} saved {gain} steps a trial over learning alone.{caveat}"
    cost = format_estimate(estimate(-np.array(saved["per_seed"])), 1)
    return f"{rule} cost {cost} more steps a trial than learning alone.{caveat}"
