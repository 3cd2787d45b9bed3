"""Running the Algorithm to its last round, with TensorBoard events and checkpoints."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from sonder_cluster.checkpoints import keeping_checkpoints
from sonder_cluster.files import CHECKPOINTS, RAY_LOG
from sonder_cluster.progress import get_progress, set_progress
from sonder_cluster.ray_patches import started_here
from sonder_cluster.restarts import watching_runners
from sonder_cluster.rllib.algorithm import Emote, EmoteConfig, mean_over_seeds
from sonder_cluster.shares import SplitPopulation, split_population
from sonder_cluster.startup import ray_session
from sonder_cluster.tensorboard import EventWriter, events_folder
from sonder_cluster.waiting import RUNNER, cpus_for
from sonder_envs.arrays import Array
from sonder_envs.errors import ShortageError
from sonder_policies.agent import Report
from sonder_policies.emote.model import Model
from sonder_policies.emote.pictures import empathetic_pictures
from sonder_policies.problem import Problem
from sonder_policies.settings import TrainingSettings
from sonder_policies.threads import use_threads

PICTURES = 10
MOST_SEEDS_SHOWN_APART = 8

logger = logging.getLogger(__name__)


def run_training(
    problem: Problem,
    settings: TrainingSettings,
    folder: Path,
    *,
    threads: int,
    env_runners: int = 0,
    processes: int = 1,
    address: str | None = None,
    on_progress: Callable[[int], None] = lambda rounds: None,
) -> tuple[Model, dict[str, Array]]:
    """Goes on from the folder's checkpoint, if it has one, and ends with the same bits either way.

    The curves are `rounds`, [points], and for each tag [points, seeds], with NaN for no figure.
    """
    with ray_session(address, log_file=folder / RAY_LOG):
        use_threads(threads)
        train = partial(_train, settings, folder, threads, on_progress)
        if processes > 1:
            return train(split_population(problem, settings, processes))
        config = EmoteConfig().emote(problem, **dict(settings))
        while True:
            cpus = cpus_for(RUNNER, env_runners) if env_runners else 1
            config.env_runners(num_env_runners=env_runners, num_cpus_per_env_runner=cpus)
            try:
                return train(_whole_population(config))
            except ShortageError as error:
                if started_here():
                    raise
                logger.warning("Going back to the last checkpoint, since %s.", error)


def _train(
    settings: TrainingSettings,
    folder: Path,
    threads: int,
    on_progress: Callable[[int], None],
    starting: AbstractContextManager["Population"],
) -> tuple[Model, dict[str, Array]]:
    with ExitStack() as stack:
        population = stack.enter_context(starting)
        checkpoints = stack.enter_context(keeping_checkpoints(folder / CHECKPOINTS))
        checkpoints.restore(population.set_progress)
        monitor = _Monitor(population, events_folder(folder, settings.method), stack)
        while population.rounds < settings.total_rounds:
            on_progress(population.rounds)
            population.train()
            monitor.write_news()
            checkpoints.offer(population.get_progress)
        checkpoints.save_last(population.get_progress, threads)
        on_progress(population.rounds)
        return population.model(), _curves(population.reports, settings.seeds)


@contextmanager
def _whole_population(config: EmoteConfig) -> Iterator["_WholePopulation"]:
    with ExitStack() as stack:
        algorithm = config.build_algo()
        stack.callback(algorithm.stop)
        population = _WholePopulation(algorithm)
        if runners := algorithm.remote_runners:
            cpus = config.num_cpus_per_env_runner
            stack.enter_context(watching_runners(runners, cpus, lambda: population.rounds))
        yield population


class _WholePopulation:
    """The Algorithm, in this process."""

    def __init__(self, algorithm: Emote) -> None:
        self._algorithm = algorithm
        self.settings, self.train = algorithm.agent.settings, algorithm.train
        self.get_progress = partial(get_progress, algorithm)
        self.set_progress = partial(set_progress, algorithm)

    @property
    def rounds(self) -> int:
        return self._algorithm.agent.clock.rounds

    @property
    def reports(self) -> list[Report]:
        return self._algorithm.reports

    def pictures(self) -> dict[str, Array]:
        observer = self._algorithm.agent.observers.get("emote")
        return empathetic_pictures(self._algorithm.config.problem, observer)

    def model(self) -> Model:
        return self._algorithm.agent.model


Population = _WholePopulation | SplitPopulation


class _Monitor:
    """One TensorBoard run has the means over seeds. Each seed of a small population has its own."""

    def __init__(self, population: Population, folder: Path, stack: ExitStack) -> None:
        self._population, self._settings = population, population.settings
        self._rounds, self._time = population.rounds, time.monotonic()
        self._written = len(population.reports)
        apart = 1 < self._settings.seeds <= MOST_SEEDS_SHOWN_APART
        folders = [folder / f"seed-{seed}" for seed in self._settings.seed_list if apart]
        self._means, *self._each = [
            stack.enter_context(EventWriter(path, keep_through=self._rounds))
            for path in [folder, *folders]
        ]

    def write_news(self) -> None:
        reports, settings, now = self._population.reports, self._settings, time.monotonic()
        if len(reports) == self._written:
            return
        before, rounds = reports[self._written - 1][0] if self._written else 0, reports[-1][0]
        speed = (rounds - self._rounds) * settings.seeds / (now - self._time)
        for at, figures in reports[self._written :]:
            self._means.scalars(at, mean_over_seeds(figures) | {"speed/rounds_per_second": speed})
            for seed, writer in enumerate(self._each):
                own = {tag: values[seed] for tag, values in figures.items()}
                writer.scalars(at, {tag: value for tag, value in own.items() if np.isfinite(value)})
        if rounds * PICTURES // settings.total_rounds > before * PICTURES // settings.total_rounds:
            for tag, pixels in self._population.pictures().items():
                self._means.image(rounds, tag, pixels)
        self._rounds, self._time, self._written = rounds, now, len(reports)


def _curves(reports: list[Report], seeds: int) -> dict[str, Array]:
    missing = np.full(seeds, np.nan)
    tags = sorted({tag for _, figures in reports for tag in figures})
    curves = {tag: np.array([figures.get(tag, missing) for _, figures in reports]) for tag in tags}
    return {"rounds": np.array([rounds for rounds, _ in reports])} | curves
