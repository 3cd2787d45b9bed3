"""`sonder.crossplay`: each run's agent beside partners that it did not train with."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from sonder.display import Displayed, Part
from sonder.runs.columns import column, mark_best
from sonder.runs.estimates import Estimate
from sonder.runs.folder import PathLike
from sonder.tables import Table
from sonder.training.evaluation import settings_to_play
from sonder.training.partners import seated
from sonder.training.resolver import load_run
from sonder.training.stored import StoredRun
from sonder.training.summary import outcome_estimates
from sonder_envs.errors import InputError
from sonder_envs.inputs import whole_arguments
from sonder_envs.plugins import name_of, untagged
from sonder_policies.settings import TrainingSettings

# How a run reads its environment, which its method and settings decide. A lent network brings it.
OWN: Any = {"history": True, "recipe": {"fields", "own_fields", "task"}}


@dataclass(frozen=True, repr=False)
class CrossPlay(Displayed):
    game: str
    agent: str
    """The one that each run plays. The other learning agents are the partner's."""
    episodes: int
    metrics: dict[str, dict[str, dict[str, Estimate]]]
    """By run, partner and metric."""

    def parts(self) -> Iterator[Part]:
        yield self.table(f"return/{self.agent}", f"own return of {self.agent}")
        if "team_return" in self._first:
            yield self.table("team_return", "team return")

    def table(self, metric: str, meaning: str) -> Table:
        """A row for each partner, with the best run marked."""
        rows = []
        for partner in next(iter(self.metrics.values())):
            cells = column([beside[partner][metric] for beside in self.metrics.values()], metric)
            mark_best(cells, metric)
            rows.append([partner, *cells])
        title = f"{self.game}: {meaning}, over {self.episodes:,} episodes of each seed"
        return Table(["Beside", *self.metrics], rows, 1, title)

    @property
    def _first(self) -> dict[str, Estimate]:
        return next(iter(next(iter(self.metrics.values())).values()))


@whole_arguments
def crossplay(
    *paths: PathLike,
    partners: Sequence[Any] = (),
    episodes: int = 200,
    trust: Collection[str] = (),
) -> CrossPlay:
    """Sets each run's first learning agent beside every run's others, and then beside `partners`,
    which are policies as in `train`. A seed meets the next seed of a run, so that no two trained
    together unless a run has only one."""
    partners = [partners] if isinstance(partners, str | os.PathLike) else partners
    if not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
        raise InputError("name one or more run folders, each as an argument of its own")
    runs = [StoredRun(path, trust) for path in paths]
    methods = [run.settings.method for run in runs]
    labels = methods if len({*methods}) == len(runs) else [str(run.path) for run in runs]
    return play_across(dict(zip(labels, runs, strict=True)), partners, episodes)


def play_across(runs: Mapping[str, StoredRun], partners: Sequence[Any], episodes: int) -> CrossPlay:
    first = next(iter(runs.values()))
    task = first.problem.task
    if not task.teammates:
        raise InputError(
            f"in {first.path} one agent learns, so it has no partner to lend; to give it new ones, "
            "use `sonder evaluate --other`"
        )
    for run in runs.values():
        if run.problem.model_dump(exclude=OWN) != first.problem.model_dump(exclude=OWN):
            raise InputError(f"{run.path} was trained in another game than {first.path}")
    # Fitting a partner to its seat may build the environment.
    first.require_trust(*first.problem.code)
    mates = [task.agents[seat] for seat in task.teammates]
    given = {untagged(name_of(p)): seated(first.problem, {"*": p}, mates) for p in partners}
    if len(given) < len(partners):
        raise InputError("two partners have the same name; give each function one of its own")
    if twice := given.keys() & runs.keys():
        raise InputError(f"{min(twice)!r} names both a run and a partner")

    @cache
    def lent(run: StoredRun, place: int) -> Any:
        seed = run.settings.seed_list[(place + 1) % run.settings.seeds]
        return {s: ("", load_run(run.path, run.problem, s, seed)) for s in task.teammates}

    metrics = {}
    for label, run in runs.items():
        settings = settings_to_play(run, run.settings, episodes)
        places = range(settings.seeds)
        lineups = {name: [lent(other, place) for place in places] for name, other in runs.items()}
        lineups |= {name: [each] for name, each in given.items()}
        metrics[label] = {name: _beside(run, settings, each) for name, each in lineups.items()}
    return CrossPlay(first.problem.name, task.agents[task.learner], episodes, metrics)


def _beside(run: StoredRun, settings: TrainingSettings, lineups: list[Any]) -> dict[str, Estimate]:
    """There is a lineup for each seed, or one for all."""
    from sonder_policies.collection.evaluation import evaluate_beside
    from sonder_policies.threads import use_threads

    use_threads(1)
    shares = [settings] if len(lineups) == 1 else map(run.settings_for, settings.seed_list)
    outcomes = [
        evaluate_beside(run.learner(share), run.problem, settings.episodes, lineup)[0]
        for share, lineup in zip(shares, lineups, strict=True)
    ]
    return outcome_estimates(run.problem.task, np.concatenate(outcomes))
