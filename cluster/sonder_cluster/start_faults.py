"""Saying why a private Ray's processes do not start. Ray itself tries again without a word."""

import logging
import re
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil
import ray

from sonder_envs.errors import RunError
from sonder_envs.resources import GB, address_limit

# A slow start is only reported. Nothing but a process's death counts as a failure this early.
NOTICE_SECONDS = 10.0
GIVE_UP_SECONDS = 300.0
POLL_SECONDS = 0.05
WATCH_SECONDS = 0.5
ERROR_LOGS = ("runtime_env_agent.err", "dashboard_agent.err", "raylet.err", "gcs_server.err")
# The last line of a traceback, a fatal line of Ray's own, or a shell's or a library's complaint.
CAUSE = re.compile(r"^[\w.]*(Error|Exception)\b|^\[\S+ \S+ C |what\(\)|not found|No such|denied")

logger = logging.getLogger(__name__)


class StartWatch:
    """Called while `ray.init` waits, with Ray's log folder and its processes that have died.

    After a TimeoutError, a second start may do better, as Ray's files have then been read once.
    """

    def __init__(self) -> None:
        self._began, self._told = time.monotonic(), False

    def __call__(self, logs: Path, dead: list[str]) -> None:
        waited = time.monotonic() - self._began
        raylet = _read(logs / "raylet.out")
        # The raylet goes on waiting for an agent that it knows to be dead.
        if agent := re.search(r"Agent process with name (\S+) exited", raylet):
            raise ChildProcessError(f"its {agent[1]} ended{_cause(logs)}")
        if dead and "Timed out waiting for file" in raylet:
            raise TimeoutError(f"its agents were too slow to start. Ray's logs are in {logs}")
        if dead:
            raise ChildProcessError(f"its {dead[0]} ended{_cause(logs)}")
        if waited > GIVE_UP_SECONDS:
            raise ChildProcessError(f"it was not up after {waited:.0f} s{_cause(logs)}")
        if waited > NOTICE_SECONDS and not self._told:
            self._told = True
            logger.warning("Ray is slow to start; waiting. Its logs are in %s", logs)
        time.sleep(POLL_SECONDS)


@cache
def require_worker(logs: Path) -> None:
    """Once for each Ray. The worker that answers stays, and is the first to be given work."""
    earlier = _workers_started(logs)
    answer = ray.remote(num_cpus=0)(lambda: None).remote()
    while not ray.wait([answer], timeout=WATCH_SECONDS)[0]:
        for pid in _workers_started(logs) - earlier:
            # A worker opens its own log as it joins; Ray deals with any death after that.
            if not _is_running(pid) and not any(logs.glob(f"python-core-worker-*_{pid}.log")):
                raise RunError(f"Ray's workers end as they start{_cause(logs)}")
    try:
        ray.get(answer)
    except ray.exceptions.RayError as error:
        raise RunError(f"Ray's workers cannot start: {error}") from None


def _workers_started(logs: Path) -> set[int]:
    pids = re.findall(r"Started worker process with pid (\d+)", _read(logs / "raylet.out"))
    return set(map(int, pids))


def _is_running(pid: int) -> bool:
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def _cause(logs: Path) -> str:
    """The end of a message: the line of Ray's logs that is likeliest to say why."""
    lines = [line.strip() for name in ERROR_LOGS for line in _read(logs / name).splitlines()]
    causes = [re.sub(r"^\[.*?\] ", "", line) for line in lines if CAUSE.search(line)]
    line = next(filter(None, causes + lines), "")
    cause = f": {line.split('fix it. ')[-1][:300].rstrip('.')}" if line else ""
    if limit := address_limit():
        cause += f". Perhaps memory ran out: {limit.source} {limit.size / GB:.1f} GB"
    return f"{cause}. Ray's logs are in {logs}"


def _read(file: Path) -> str:
    with suppress(OSError):
        return file.read_text(errors="replace")
    return ""
