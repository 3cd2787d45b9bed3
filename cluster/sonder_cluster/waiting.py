"""Waiting for CPUs and GPUs. Ray itself waits for ever, and without a word, for what it lacks."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import ray
from ray.util import placement_group, remove_placement_group

from sonder_cluster.ray_patches import (
    free_cpus,
    log_folder,
    nodes_are_coming,
    runner_config_by_value,
    started_here,
)
from sonder_cluster.start_faults import NOTICE_SECONDS, WATCH_SECONDS, require_worker
from sonder_envs.errors import ShortageError

# Work that can do with fewer CPUs waits this long for more, which lets an autoscaler answer.
SHARE_SECONDS = 15.0
# Other work waits this long for a node to join.
JOIN_SECONDS = 300.0
# Both wait this long while an autoscaler is starting one.
LAUNCH_SECONDS = 1800.0
LEAST_SHARE = 0.01
RUNNER = "an env runner"

logger = logging.getLogger(__name__)


@contextmanager
def awaiting(
    what: str,
    cpus: float,
    count: int = 1,
    still: Callable[[], bool] = lambda: True,
    *,
    gpus: int = 0,
    give_up: Callable[[], object] | None = None,
    patience: float | None = None,
) -> Iterator[None]:
    """For a block that waits for `count` of `what` to start, for as long as `still()` holds.

    It says why the wait is long, and raises if workers cannot start here. Work may queue for any
    time. But once Ray has been too small for `patience` seconds, another thread calls `give_up`,
    which must make the block end. That then raises a ShortageError.
    """
    over, verdicts = threading.Event(), list[str]()

    def watch() -> None:
        since = fitted_at = time.monotonic()
        told = ""
        while not over.wait(WATCH_SECONDS):
            if not still():
                since = fitted_at = time.monotonic()
                told = ""
                continue
            if not (lack := _lack(cpus, count, gpus)):
                fitted_at = time.monotonic()
            elif give_up and _has_waited(fitted_at, patience or JOIN_SECONDS):
                verdicts.append(lack)
                give_up()
                return
            if time.monotonic() - since > NOTICE_SECONDS:
                reason = lack or _queue(cpus, gpus)
                if not told or reason not in (told, ""):
                    told = reason or f"it is slow to start, and Ray's logs are in {log_folder()}"
                    logger.warning("Waiting for %s: %s.", what, told)

    (watcher := threading.Thread(target=watch, daemon=True)).start()
    try:
        if started_here():
            require_worker(log_folder())
        yield
    except Exception:
        if not verdicts:
            raise
    finally:
        over.set()
        # A call to Ray after it has been shut down would start another.
        watcher.join(NOTICE_SECONDS)
    if verdicts:
        raise ShortageError(f"{what} cannot start: {verdicts[0]}")


def cpus_for(what: str, count: int, wanted: float = 1) -> float:
    """The CPUs that each of `count` actors is to ask for: `wanted`, or a share of what there is."""
    if started_here():
        return _largest_share([node.get("CPU", 0) for node in _nodes()], count, wanted) or wanted
    with awaiting(what, wanted, count):
        if _can_reserve(wanted, count):
            return wanted
    cpus, gave_up = wanted, threading.Event()
    with awaiting(what, LEAST_SHARE, count, lambda: not any(free_cpus()), give_up=gave_up.set):
        while not gave_up.is_set():
            cpus = _largest_share(free_cpus(), count, wanted) or wanted
            if _can_reserve(cpus, count):
                break
    if cpus < wanted:
        logger.warning("Going on with %g CPUs for %s, in place of %g.", cpus, what, wanted)
    return cpus


@contextmanager
def starting_runners(count: int, cpus: float) -> Iterator[None]:
    """For the block in which RLlib starts its remote env runners, if it has any."""
    with runner_config_by_value():
        if not count:
            yield
            return
        # RLlib's own wait cannot be ended, so it begins only once they fit.
        gave_up = threading.Event()
        with awaiting(RUNNER, cpus, count, give_up=gave_up.set):
            while _lack(cpus, count) and not gave_up.wait(WATCH_SECONDS):
                _can_reserve(cpus, count)
            if not gave_up.is_set():
                yield


def _can_reserve(cpus: float, count: int) -> bool:
    """Asking shows an autoscaler the need, and sees through a dead node that Ray still counts."""
    since, group = time.monotonic(), placement_group([{"CPU": cpus}] * count)
    try:
        while not group.wait(WATCH_SECONDS):
            if _has_waited(since, SHARE_SECONDS):
                return False
        return True
    finally:
        remove_placement_group(group)


def _has_waited(since: float, seconds: float) -> bool:
    """Whether it is time to stop hoping for another node. None joins a private Ray."""
    waited = time.monotonic() - since
    if started_here() or waited > LAUNCH_SECONDS:
        return True
    return waited > seconds and not nodes_are_coming()


def _largest_share(nodes: list[float], count: int, most: float) -> float:
    """An actor's CPUs are all on one node. It is 0 if they do not fit at all."""
    shares = {math.floor(100 * cpus / n) / 100 for cpus in nodes for n in range(1, count + 1)}
    # Ray takes no fractions above 1.
    usable = {min(most, share if share < 1 else math.floor(share)) for share in shares - {0}}
    return max((share for share in usable if _room(nodes, share) >= count), default=0)


def _room(nodes: list[float], cpus: float) -> int:
    return sum(math.floor(round(size / cpus, 6)) for size in nodes)


def _nodes() -> list[dict[str, float]]:
    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


def _lack(cpus: float, count: int, gpus: int = 0) -> str:
    """Why they would not fit even if Ray had nothing else to do."""
    nodes = [node.get("CPU", 0) for node in _nodes() if node.get("GPU", 0) >= gpus]
    if gpus and not nodes:
        return "it needs a GPU, and no node has one"
    if not cpus or _room(nodes, cpus) >= count:
        return ""
    if not any(nodes):
        return "no node has any CPUs for it"
    if max(nodes) < cpus:
        return f"it needs {cpus:g} of one node's CPUs, and the largest node has {max(nodes):g}"
    return f"{count} of them need {cpus * count:g} CPUs, and Ray has {sum(nodes):g}"


def _queue(cpus: float, gpus: int) -> str:
    for name, wanted in (("GPU", gpus), ("CPU", cpus)):
        if (free := ray.available_resources().get(name, 0)) < wanted:
            total = sum(node.get(name, 0) for node in _nodes())
            return f"it is queued or slow to start, with {free:g} of Ray's {total:g} {name}s free"
    return ""
