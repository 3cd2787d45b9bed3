"""`sonder evaluate`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from typer import Option

import sonder
from sonder.commands.options import Address, OneSeed, Run, Trust, whole_option

if TYPE_CHECKING:
    from sonder.training.evaluation import Evaluation
    from sonder.training.result import TrainingResult


def evaluate(
    run: Run,
    episodes: Annotated[int, whole_option("Greedy episodes for each seed.")] = 1000,
    seed: OneSeed = None,
    all_seeds: Annotated[bool, Option("--all-seeds", help="Evaluate every seed.")] = False,
    trust: Trust = None,
    address: Address = None,
) -> None:
    """Play greedy episodes with a trained learner."""
    result = sonder.evaluate(
        run, episodes, seed=seed, all_seeds=all_seeds, trust=trust or (), address=address
    )
    show_metrics([result])


def show_metrics(results: Sequence["Evaluation | TrainingResult"]) -> None:
    from sonder.runs.estimates import format_estimate
    from sonder.terminal import show_table

    first = results[0]
    seeds = f"seed {first.seeds[0]}"
    if len(first.seeds) > 1:
        seeds = f"each of seeds {first.seeds[0]} to {first.seeds[-1]}, with 95% intervals"
    rows = []
    for name in first.metrics:
        digits = 3 if abs(first.metrics[name]["mean"]) <= 1 else 1
        rows.append([name, *(format_estimate(result.metrics[name], digits) for result in results)])
    title = f"{first.game}: {first.episodes:,} greedy episodes of {seeds}"
    show_table(["", *(result.method for result in results)], rows, title)
