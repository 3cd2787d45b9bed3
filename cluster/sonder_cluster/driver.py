"""Running the Algorithm to its last round, with TensorBoard events and checkpoints."""

import math
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
import ray

from sonder_cluster.addresses import chosen_address
from sonder_cluster.checkpoints import keeping_checkpoints
from sonder_cluster.files import CHECKPOINTS, RAY_LOG
from sonder_cluster.restarts import watching_runners
from sonder_cluster.rllib.algorithm import Emote, EmoteConfig, Report, mean_over_seeds
from sonder_cluster.rllib.progress import get_progress, set_progress
from sonder_cluster.startup import ray_session
from sonder_cluster.tensorboard import EventWriter, events_folder
from sonder_envs.arrays import Array
from sonder_policies.emote.imagining import ImaginationObserver
from sonder_policies.emote.model import Model
from sonder_policies.emote.pictures import empathetic_pictures
from sonder_policies.problem import Problem
from sonder_policies.settings import TrainingSettings
from sonder_policies.threads import use_threads

PICTURES = 10
MOST_SEEDS_SHOWN_APART = 8


def run_training(
    problem: Problem,
    settings: TrainingSettings,
    folder: Path,
    *,
    threads: int,
    env_runners: int = 0,
    address: str | None = None,
    on_progress: Callable[[int], None] = lambda rounds: None,
) -> tuple[Model, dict[str, Array]]:
    """Goes on from the folder's checkpoint, if it has one, and ends with the same bits either way.

    The curves are `rounds`, [points], and for each tag [points, seeds], with NaN for no figure.
    """
    config = EmoteConfig().emote(problem, **dict(settings))
    with ExitStack() as stack:
        stack.enter_context(ray_session(address, log_file=folder / RAY_LOG))
        config.env_runners(num_env_runners=env_runners)
        if env_runners and not chosen_address(address):
            # No node will join a private Ray, so the runners share the CPUs that it has.
            share = math.floor(100 * ray.cluster_resources()["CPU"] / env_runners) / 100
            config.env_runners(num_cpus_per_env_runner=min(1, share))
        use_threads(threads)
        algorithm = config.build_algo()
        stack.callback(algorithm.stop)
        checkpoints = stack.enter_context(keeping_checkpoints(folder / CHECKPOINTS))
        checkpoints.restore(partial(set_progress, algorithm))
        get_state = partial(get_progress, algorithm)
        monitor = _Monitor(algorithm, events_folder(folder, settings.method), stack)
        runners = algorithm.remote_runners
        stack.enter_context(watching_runners(runners, lambda: algorithm.agent.clock.rounds))
        while not algorithm.agent.clock.finished:
            on_progress(algorithm.agent.clock.rounds)
            algorithm.train()
            monitor.write_news()
            checkpoints.offer(get_state)
        checkpoints.save_last(get_state)
        on_progress(algorithm.agent.clock.rounds)
        return algorithm.agent.model, _curves(algorithm.reports, settings.seeds)


class _Monitor:
    """One TensorBoard run has the means over seeds. Each seed of a small population has its own."""

    def __init__(self, algorithm: Emote, folder: Path, stack: ExitStack) -> None:
        self._algorithm, self._settings = algorithm, algorithm.agent.settings
        self._rounds, self._time = algorithm.agent.clock.rounds, time.monotonic()
        self._written = len(algorithm.reports)
        apart = 1 < self._settings.seeds <= MOST_SEEDS_SHOWN_APART
        folders = [folder / f"seed-{seed}" for seed in self._settings.seed_list if apart]
        self._means, *self._each = [
            stack.enter_context(EventWriter(path, keep_through=self._rounds))
            for path in [folder, *folders]
        ]

    def write_news(self) -> None:
        algorithm, settings, now = self._algorithm, self._settings, time.monotonic()
        if len(algorithm.reports) == self._written:
            return
        rounds, figures = algorithm.reports[-1]
        speed = (rounds - self._rounds) * settings.seeds / (now - self._time)
        self._means.scalars(rounds, mean_over_seeds(figures) | {"speed/rounds_per_second": speed})
        for seed, writer in enumerate(self._each):
            own = {tag: values[seed] for tag, values in figures.items()}
            writer.scalars(rounds, {tag: value for tag, value in own.items() if np.isfinite(value)})
        before = algorithm.reports[-2][0] if self._written else 0
        due = (
            rounds * PICTURES // settings.total_rounds > before * PICTURES // settings.total_rounds
        )
        observer = algorithm.agent.observers.get("emote")
        if due and isinstance(observer, ImaginationObserver):
            pictures = empathetic_pictures(algorithm.config.problem, observer)
            for tag, pixels in pictures.items():
                self._means.image(rounds, tag, pixels)
        self._rounds, self._time, self._written = rounds, now, len(algorithm.reports)


def _curves(reports: list[Report], seeds: int) -> dict[str, Array]:
    missing = np.full(seeds, np.nan)
    tags = sorted({tag for _, figures in reports for tag in figures})
    curves = {tag: np.array([figures.get(tag, missing) for _, figures in reports]) for tag in tags}
    return {"rounds": np.array([rounds for rounds, _ in reports])} | curves
