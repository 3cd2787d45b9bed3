"""Schelling diagrams: what a seat earns by playing as trained or by defecting, as more of the
others play as trained."""

import numpy as np
from matplotlib.ticker import MaxNLocator

from sonder.reports.charts import WIDTH, Picture, drawing
from sonder.reports.colours import INK, colour_of
from sonder.reports.training.groups import RunGroup
from sonder.runs.estimates import student
from sonder_envs.arrays import Array
from sonder_policies.collection.evaluation import evaluate_mixes
from sonder_policies.threads import use_threads

DEFECTOR = "defector"
# Of each seed and each number of defectors.
EPISODES = 14


def has_diagram(group: RunGroup) -> bool:
    run = group.runs[0]
    is_trusted = not run.untrusted(*run.problem.code, run.settings.algorithm)
    return bool(run.problem.task.teammates) and DEFECTOR in run.problem.scripts and is_trusted


def diagram(group: RunGroup, game: str) -> Picture:
    returns = _returns(group)
    others = np.arange(returns.shape[-1])
    with drawing(WIDTH, 2.7) as chart:
        axes = chart.subplots()
        styles = (group.label, colour_of(group.method), "o-"), (DEFECTOR, INK, "s--")
        for seeds, (label, colour, marks) in zip(returns.swapaxes(0, 1), styles, strict=True):
            axes.plot(others, seeds.mean(0), marks, color=colour, label=label, lw=1.3, ms=4)
            if len(seeds) > 1:
                axes.fill_between(others, *student(seeds.T), color=colour, alpha=0.15, lw=0)
        axes.set(xlabel="other seats that are the run's", ylabel="own return")
        axes.set_title(game, loc="left")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.grid()
        chart.legend(loc="outside lower center", ncols=2, fontsize=8)
    description = f"The returns of {group.label} and of a defector, by the number of cooperators"
    return Picture(f"{game}-schelling-{group.label}", chart, description)


def _returns(group: RunGroup) -> Array:
    """[seeds, 2, learning seats]"""
    use_threads(1)
    episodes = min(EPISODES, group.settings["episodes"])
    return np.concatenate(
        [evaluate_mixes(r.learner(r.settings), r.problem, episodes, DEFECTOR) for r in group.runs]
    )
