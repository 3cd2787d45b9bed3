"""Env runners that die. Ray restarts one and repeats its rollout, dozens of times, unseen."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import ray

from sonder_cluster.ray_patches import log_folder, restarts_of
from sonder_envs.errors import RunError

# A rollout is the same on each try, so one that crashes its process will go on doing so.
MOST_DEATHS_IN_ONE_ROLLOUT = 3
WATCH_SECONDS = 0.5

logger = logging.getLogger(__name__)


class DeathWatch:
    """Reports each death, and ends a runner whose deaths let the training get no farther."""

    def __init__(self, runners: Sequence[Any], rounds_done: Callable[[], int]) -> None:
        self._runners, self._rounds_done = runners, rounds_done
        self._restarts = [0] * len(runners)
        self._deaths_at: list[list[int]] = [[] for _ in runners]
        self.verdict = ""

    def look(self) -> None:
        for index, runner in enumerate(self._runners):
            if (restarts := restarts_of(runner)) > self._restarts[index]:
                self._restarts[index] = restarts
                self._note_death(index, self._rounds_done())

    def _note_death(self, index: int, rounds: int) -> None:
        self._deaths_at[index].append(rounds)
        death = f"runner {index + 1} died after {rounds:,} rounds"
        if self._deaths_at[index].count(rounds) < MOST_DEATHS_IN_ONE_ROLLOUT:
            logger.warning("Env %s; Ray restarts it.", death)
            return
        self.verdict = (
            f"env {death}, {MOST_DEATHS_IN_ONE_ROLLOUT} times in a row. The environment may crash "
            f"its process, or memory may have run out. Ray's logs are in {log_folder()}"
        )
        ray.kill(self._runners[index])


@contextmanager
def watching_runners(runners: Sequence[Any], rounds_done: Callable[[], int]) -> Iterator[None]:
    """For the block that trains, in which the loss of a runner is a RunError."""
    watch, over = DeathWatch(runners, rounds_done), threading.Event()

    def keep_looking() -> None:
        while runners and not over.wait(WATCH_SECONDS):
            watch.look()

    thread = threading.Thread(target=keep_looking, daemon=True)
    thread.start()
    try:
        yield
    except RunError:
        if watch.verdict:
            raise RunError(watch.verdict) from None
        raise
    finally:
        over.set()
        thread.join(WATCH_SECONDS)
