"""Actors that die. Ray restarts an env runner and repeats its rollout, dozens of times, unseen."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import ray
from ray.exceptions import ObjectLostError, OutOfMemoryError, RayActorError, RayError

from sonder_cluster.ray_patches import death_of, is_restarting, log_folder, restarts_of
from sonder_cluster.waiting import RUNNER, SHARE_SECONDS, awaiting
from sonder_envs.errors import RunError

# A rollout is the same on each try, so one that crashes its process will go on doing so.
MOST_DEATHS_IN_ONE_ROLLOUT = 3
WATCH_SECONDS = 0.5
# An actor's callers lose it at once, and Ray takes a few health checks to find its node dead.
INQUEST_SECONDS = 60.0
FATES = {
    "memory": "was ended by Ray, as its node ran out of memory",
    "node": "was lost with its node",
    "process": "crashed or was killed",
    None: "stopped answering",
}

logger = logging.getLogger(__name__)


def fate(error: RayError) -> str:
    """What became of the actor whose call raised this. Ray's own text lists guesses."""
    if isinstance(error, OutOfMemoryError):
        return FATES["memory"]
    if isinstance(error, ObjectLostError):  # A large answer stays on the node that made it.
        return FATES["node"]
    if not (isinstance(error, RayActorError) and error.actor_id):
        return f"failed: {error}"
    deadline = time.monotonic() + INQUEST_SECONDS
    while not (cause := death_of(error.actor_id)) and time.monotonic() < deadline:
        time.sleep(WATCH_SECONDS)
    return FATES[cause]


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
            f"env {death}, {MOST_DEATHS_IN_ONE_ROLLOUT} times in a row. Ray's logs are in "
            f"{log_folder()}"
        )
        ray.kill(self._runners[index])


@contextmanager
def watching_runners(
    runners: Sequence[Any], cpus: float, rounds_done: Callable[[], int]
) -> Iterator[None]:
    """For the block that trains, in which the loss of a runner is a RunError.

    It is a ShortageError if the runner's node took with it the `cpus` that it needs to restart.
    """
    watch, over = DeathWatch(runners, rounds_done), threading.Event()

    def keep_looking() -> None:
        while not over.wait(WATCH_SECONDS):
            watch.look()

    def is_short() -> bool:
        return any(map(is_restarting, runners))

    def end() -> None:
        for runner in runners:
            ray.kill(runner)

    thread = threading.Thread(target=keep_looking, daemon=True)
    thread.start()
    try:
        with awaiting(RUNNER, cpus, len(runners), is_short, give_up=end, patience=SHARE_SECONDS):
            yield
    except RunError:
        if watch.verdict:
            raise RunError(watch.verdict) from None
        raise
    finally:
        over.set()
        thread.join(WATCH_SECONDS)
