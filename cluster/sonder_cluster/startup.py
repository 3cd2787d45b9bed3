"""The only place that starts Ray or joins a cluster.

Left to its defaults, Ray queries cloud metadata addresses, reports usage and listens on every
interface. The Ray that starts here contacts nothing outside and listens on loopback alone.
"""

import atexit
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from unittest.mock import patch

import psutil
import ray

from sonder_cluster import ray_patches
from sonder_cluster.addresses import chosen_address, require_cluster
from sonder_cluster.private_ray import (
    memory_options,
    private_variables,
    short_path,
    temporary_root,
    worker_environment,
)
from sonder_cluster.ray_folder import removed_afterwards
from sonder_cluster.start_faults import StartWatch
from sonder_envs.errors import InputError, RunError
from sonder_envs.resources import (
    RAY,
    WITH_TORCH,
    WITHOUT_TORCH,
    memory_limit,
    require_memory,
    usable_cores,
)

START_ATTEMPTS = 3
JOB_VARIABLE = "RAY_JOB_CONFIG_JSON_ENV_VAR"


@contextmanager
def ray_session(
    address: str | None = None, *, cores: int | None = None, log_file: Path | None = None
) -> Iterator[None]:
    """Ray for the length of a `with` block. A Ray that is already running is used and left so.

    It joins the cluster at `address`, or at RAY_ADDRESS, which `ray job submit` sets. With
    neither, it starts a private Ray on `cores` cores (by default all that this process may use).
    """
    with ExitStack() as session:
        if log_file is not None:
            session.enter_context(_logging_to(log_file))
        if not ray.is_initialized():
            atexit.register(ray_patches.never_starting_by_itself)
            with _keeping_sigterm_handler(), ray_patches.only_the_drivers_path():
                if address := chosen_address(address):
                    _join(session, address)
                else:
                    take_logs = session.enter_context(removed_afterwards(log_file))
                    _start_locally(session, cores)
                    take_logs(ray_patches.log_folder())
            if log_file is not None and (logs := ray_patches.log_folder()):
                logging.getLogger("ray").info("Workers print to %s", logs)
        yield


def start_ray(address: str | None = None, *, cores: int | None = None) -> None:
    """As `ray_session`, for a script: Ray runs until the process ends."""
    session = ExitStack()
    session.enter_context(ray_session(address, cores=cores))

    @atexit.register
    def end() -> None:
        """The session must hear of an error that ended the script, to keep Ray's logs."""
        error = getattr(sys, "last_value", None)
        session.__exit__(None if error is None else type(error), error, None)


def kill_with_descendants(roots: Sequence[psutil.Process]) -> None:
    """Returns once they have all ended."""
    processes = list(roots)
    for root in roots:
        with suppress(psutil.Error):
            processes += root.children(recursive=True)
    for process in processes:
        with suppress(psutil.Error):
            process.kill()
    while any(map(_is_alive, processes)):
        time.sleep(0.005)


def _start_locally(session: ExitStack, cores: int | None) -> None:
    require_memory(0, WITHOUT_TORCH, RAY, subject="Ray")
    watch = StartWatch()
    for attempts_left in reversed(range(START_ATTEMPTS)):
        try:
            with ExitStack() as attempt:
                _attempt_start(attempt, cores, watch)
                session.push(attempt.pop_all())
                return
        except Exception as error:  # Ray raises bare Exceptions.
            if not (attempts_left and isinstance(error, TimeoutError)):
                raise RunError(f"Ray failed to start: {error}") from error


def _attempt_start(session: ExitStack, cores: int | None, watch: StartWatch) -> None:
    variables = session.enter_context(private_variables())
    root = session.enter_context(short_path(temporary_root(spare=variables["HOME"])))
    workers = worker_environment()
    session.enter_context(ray_patches.on_loopback())
    session.callback(_end_locally, variables["RAY_AUTH_TOKEN_PATH"])
    with (
        patch.dict(os.environ, variables, RAY_TMPDIR=root),
        ray_patches.lean_start(),
        ray_patches.without_uv_hook(),
        ray_patches.checked_start(watch),
    ):
        ray_patches.forget_token()
        ray.init(
            address="local",
            num_cpus=cores or _workers_that_fit(),
            include_dashboard=False,
            log_to_driver=False,
            runtime_env=workers,
            **memory_options(disk=root),
        )


def _workers_that_fit() -> int:
    """Ray starts a process for each CPU, and a container may have many cores and little memory."""
    room = (memory_limit().size - RAY.resident) // WITH_TORCH.resident - 1
    return max(1, min(usable_cores(), room))


def _end_locally(token_path: str) -> None:
    def kill_processes() -> None:
        ours = []
        for child in psutil.Process().children():
            with suppress(psutil.Error):
                if child.environ().get("RAY_AUTH_TOKEN_PATH") == token_path:
                    ours.append(child)
        kill_with_descendants(ours)

    ray_patches.shut_down_with(kill_processes)
    kill_processes()  # An interrupted start leaves processes that `ray.shutdown` does not know.
    ray_patches.forget_token()


def _is_alive(process: psutil.Process) -> bool:
    try:
        process.wait(timeout=0)
    except psutil.TimeoutExpired:
        with suppress(psutil.Error):
            # A child shows as a zombie before its last thread has ended and it can be collected.
            return process.status() != psutil.STATUS_ZOMBIE or process.ppid() == os.getpid()
    return False


def _join(session: ExitStack, address: str) -> None:
    require_cluster(address)
    session.callback(ray.shutdown)
    # A job that is submitted as `uv run sonder ...` has uv install Sonder on the nodes.
    uploaded = "working_dir" in os.environ.get(JOB_VARIABLE, "")
    try:
        with nullcontext() if uploaded else ray_patches.without_uv_hook():
            ray.init(address=address, log_to_driver=False)
    except (ConnectionError, RuntimeError) as error:
        raise InputError(
            f"cannot join the Ray cluster at {address}: {error}. Run this on one of its nodes, "
            "or through `ray job submit`"
        ) from None


@contextmanager
def _keeping_sigterm_handler() -> Iterator[None]:
    """`ray.init` replaces the handler with one that exits at once, without a checkpoint."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if callable(handler) and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)


@contextmanager
def _logging_to(log_file: Path) -> Iterator[None]:
    handler = logging.FileHandler(log_file, encoding="utf-8")
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    handler.handleError = lambda record: None  # type: ignore[method-assign]  # On a full disk.
    # RLlib's logger, among others, has handlers of its own.
    loggers = [logging.getLogger(name) for name in ("ray", "ray.rllib", "ray.train", "ray.data")]
    with ExitStack() as stack:
        stack.callback(_close_quietly, handler)
        stack.enter_context(ray_patches.notices_to(loggers[0]))
        for each in loggers:
            if each.handlers:
                stack.enter_context(patch.object(each, "handlers", [handler]))
        yield


def _close_quietly(handler: logging.Handler) -> None:
    with suppress(OSError):
        handler.close()
