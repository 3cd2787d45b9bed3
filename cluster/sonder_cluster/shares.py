"""A population whose seeds are shared out over processes.

Threads share only the kernels' work, and all the rest holds Python's lock. Here each actor trains
its share as a run of those seeds alone would, and none waits for another.
"""

from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import numpy as np
import ray
import torch
from ray.exceptions import RayError, RayTaskError

from sonder_cluster.progress import get_progress, set_progress
from sonder_cluster.restarts import fate
from sonder_cluster.waiting import awaiting, cpus_for
from sonder_envs.arrays import Array
from sonder_envs.errors import RunError
from sonder_policies.agent import Agent, Report
from sonder_policies.collection.exploration import TrainingCollector
from sonder_policies.emote.model import Model, build_model
from sonder_policies.emote.pictures import empathetic_pictures
from sonder_policies.problem import Problem
from sonder_policies.settings import TrainingSettings
from sonder_policies.threads import use_threads

# As for the Algorithm, this leaves room for checkpoints and Ctrl-C.
STEP_SECONDS = 1.0
# Each actor has its next step at hand while the driver logs the last.
STEPS_AHEAD = 2
PROCESS = "a training process"


class Share:
    """An actor, which trains some of the seeds."""

    def start(self, problem: Problem, settings: TrainingSettings) -> None:
        use_threads(1)
        self.agent = Agent(build_model(problem, settings))
        self.collector = TrainingCollector(problem, self.agent.learner)
        self.reports: list[Report] = []

    def train(self) -> tuple[int, list[Report]]:
        """The rounds done, and the report if one was due."""
        clock = self.agent.clock
        news = self.agent.train(lambda: self.collector.collect(clock.rounds), STEP_SECONDS)
        self.reports += news
        return clock.rounds, news

    def get_collectors(self) -> list[Any]:
        return [self.collector.get_state()]

    def set_collectors(self, states: list[Any]) -> None:
        self.collector.set_state(*states)

    def get_progress(self) -> dict[str, Any]:
        return get_progress(self)

    def set_progress(self, progress: Mapping[str, Any]) -> list[Report]:
        # What comes through Ray is read-only.
        set_progress(self, deepcopy(progress))
        return self.reports

    def pictures(self) -> dict[str, Array]:
        return empathetic_pictures(self.agent.model.problem, self.agent.observers.get("emote"))

    def tensors(self) -> dict[str, Array]:
        return {name: each.numpy() for name, each in self.agent.model.state_dict().items()}


class SplitPopulation:
    """`rounds` and `reports` go as far as every share is known to have come."""

    def __init__(self, problem: Problem, settings: TrainingSettings, actors: list[Any]) -> None:
        self.problem, self.settings, self.rounds, self._actors = problem, settings, 0, actors
        self.reports: list[Report] = []
        self._seeds = np.array_split(settings.seed_list, len(actors))
        self._own_reports: list[dict[int, dict[str, Array]]] = [{} for _ in actors]
        self._steps: deque[list[Any]] = deque()
        shares = [
            {"seed": int(each[0]), "seeds": len(each), "device": "cpu"} for each in self._seeds
        ]
        pairs = zip(actors, shares, strict=True)
        _results([a.start.remote(problem, settings.model_copy(update=s)) for a, s in pairs])

    def train(self) -> None:
        self._order_steps()
        rounds, news = zip(*_results(self._steps.popleft()), strict=True)
        for reports, new in zip(self._own_reports, news, strict=True):
            reports.update(new)
        self._reach(min(rounds))

    def get_progress(self) -> dict[str, Any]:
        """The shares are a little ahead of what has been logged, and each in its own place."""
        shares = self._ask([actor.get_progress.remote() for actor in self._actors])
        farthest = max(share["agent"]["rounds"] for share in shares)
        return {"shares": shares, "logged": self.rounds, "agent": {"rounds": farthest}}

    def set_progress(self, progress: Mapping[str, Any]) -> None:
        pairs = zip(self._actors, progress["shares"], strict=True)
        calls = [actor.set_progress.remote(share) for actor, share in pairs]
        self._own_reports = list(map(dict, _results(calls)))
        done = (share["agent"]["rounds"] for share in progress["shares"])
        self._reach(min(int(progress["logged"]), *done))

    def pictures(self) -> dict[str, Array]:
        return self._ask([self._actors[0].pictures.remote()])[0]

    def model(self) -> Model:
        model = build_model(self.problem, self.settings.model_copy(update={"device": "cpu"}))
        shares = _results([actor.tensors.remote() for actor in self._actors])
        for name, whole in model.state_dict().items():
            whole[:] = torch.from_numpy(np.concatenate([share[name] for share in shares]))
        return model

    def _order_steps(self) -> None:
        while len(self._steps) < STEPS_AHEAD:
            self._steps.append([actor.train.remote() for actor in self._actors])

    def _ask(self, calls: list[Any]) -> list[Any]:
        """The actors answer in their turn, and go on training."""
        self._order_steps()
        return _results(calls)

    def _reach(self, rounds: int) -> None:
        points = {at for own in self._own_reports for at in own if self.rounds < at <= rounds}
        for at in sorted(points):
            self.reports.append((at, self._joined([own.get(at, {}) for own in self._own_reports])))
        self.rounds = rounds

    def _joined(self, shares: list[dict[str, Array]]) -> dict[str, Array]:
        pairs = list(zip(shares, (np.full(len(s), np.nan) for s in self._seeds), strict=True))
        return {
            tag: np.concatenate([figures.get(tag, missing) for figures, missing in pairs])
            for tag in dict.fromkeys(tag for figures in shares for tag in figures)
        }


@contextmanager
def split_population(
    problem: Problem, settings: TrainingSettings, processes: int
) -> Iterator[SplitPopulation]:
    """Ray must be running. The actors end with the block."""
    cpus = cpus_for(PROCESS, processes)
    share: Any = ray.remote(num_cpus=cpus)(Share)
    actors = [share.remote() for _ in range(processes)]

    def end() -> None:
        for actor in actors:
            ray.kill(actor)

    try:
        with awaiting(PROCESS, cpus, processes, give_up=end):
            _results([actor.__ray_ready__.remote() for actor in actors])
        yield SplitPopulation(problem, settings, actors)
    finally:
        end()


def _results(calls: list[Any]) -> list[Any]:
    try:
        return ray.get(calls)
    except RayTaskError as error:
        raise error.cause from error
    except RayError as error:
        raise RunError(
            f"{PROCESS} {fate(error)}. `sonder resume` goes on from the last checkpoint"
        ) from None
