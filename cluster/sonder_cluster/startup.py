"""The only place that starts Ray or joins a cluster.

Left to its defaults, Ray queries cloud metadata addresses, reports usage and listens on every
interface. The Ray that starts here contacts nothing outside and listens on loopback alone.
"""

import atexit
import logging
import os
import secrets
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import psutil
import ray
from ray._private import ray_constants, services
from ray._private.node import Node
from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

from sonder_cluster.addresses import chosen_address, require_cluster
from sonder_cluster.worker_path import only_the_drivers_path
from sonder_envs.errors import InputError, RunError

LOCAL_VARIABLES = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    # Workers started ahead of time would lack the job's variables, and so never be used.
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
    # At Ray's usual low priority, trials all but stop whenever anything else is running.
    "RAY_worker_niceness": "0",
}
# A Ray for one run has no use for these processes, and starting them takes most of its time.
UNUSED_SERVICES = ("start_api_server", "start_monitor", "start_log_monitor")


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
            with _keeping_sigterm_handler(), only_the_drivers_path():
                if address := chosen_address(address):
                    _join(session, address)
                else:
                    _start_locally(session, cores)
            if log_file is not None and (node := ray._private.worker._global_node):
                logging.getLogger("ray").info("Workers print to %s", node.get_logs_dir_path())
        yield


def start_ray(address: str | None = None, *, cores: int | None = None) -> None:
    """As `ray_session`, for a script: Ray runs until the process ends."""
    session = ExitStack()
    session.enter_context(ray_session(address, cores=cores))
    atexit.register(session.close)


@contextmanager
def private_variables() -> Iterator[dict[str, str]]:
    """The environment for the processes of a Ray that keeps to itself, with a token of its own."""
    with tempfile.TemporaryDirectory(prefix="sonder-ray-") as home:
        # Ray asks the cloud's metadata service who it is unless HOME holds a cluster file.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}\n")
        token = Path(home, "token")
        token.write_text(secrets.token_hex(32))
        yield {**LOCAL_VARIABLES, "HOME": home, "RAY_AUTH_TOKEN_PATH": str(token)}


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
    variables = session.enter_context(private_variables())
    worker_variables = {"HOME": str(Path.home())}
    # Ray reads its variable for this on import, which may have happened already.
    session.enter_context(patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False))
    session.callback(_end_locally, variables["RAY_AUTH_TOKEN_PATH"])
    left_out: dict[str, Any] = dict.fromkeys(UNUSED_SERVICES, lambda *_, **__: None)
    with patch.dict(os.environ, variables), patch.multiple(Node, **left_out), _in_own_groups():
        AuthenticationTokenLoader.instance().reset_cache()
        try:
            ray.init(
                address="local",
                num_cpus=cores,
                include_dashboard=False,
                log_to_driver=False,
                runtime_env={"env_vars": worker_variables},
            )
        except Exception as error:  # On an overloaded machine, Ray gives up with a bare Exception.
            raise RunError(f"Ray failed to start: {error}") from error


def _in_own_groups() -> AbstractContextManager[Any]:
    """A SIGTERM to the command's process group must leave Ray up until the run has checkpointed."""
    if sys.platform != "linux":  # There, the shared group is how Ray ends with a killed driver.
        return nullcontext()
    return patch.object(services, "ConsolePopen", partial(services.ConsolePopen, process_group=0))


def _end_locally(token_path: str) -> None:
    def kill_processes(*_: object, **__: object) -> None:
        ours = []
        for child in psutil.Process().children():
            with suppress(psutil.Error):
                if child.environ().get("RAY_AUTH_TOKEN_PATH") == token_path:
                    ours.append(child)
        kill_with_descendants(ours)

    # Ray would wait a second for a graceful end, and then leave its workers to notice in time.
    with patch.object(Node, "kill_all_processes", kill_processes):
        ray.shutdown()
    kill_processes()  # An interrupted start leaves processes that `ray.shutdown` does not know.
    AuthenticationTokenLoader.instance().reset_cache()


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
    try:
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
    logger = logging.getLogger("ray")

    def log_notice(notice: dict[str, Any], ignore_prefix: bool) -> None:
        logger.warning("\n".join(notice["lines"]))

    handler = logging.FileHandler(log_file, encoding="utf-8")
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    handler.handleError = lambda record: None  # type: ignore[method-assign]  # On a full disk.
    # RLlib's logger, among others, has handlers of its own.
    loggers = [logging.getLogger(name) for name in ("ray", "ray.rllib", "ray.train", "ray.data")]
    with ExitStack() as stack:
        stack.callback(_close_quietly, handler)
        stack.enter_context(patch.object(ray._private.worker, "print_to_stdstream", log_notice))
        for each in loggers:
            if each.handlers:
                stack.enter_context(patch.object(each, "handlers", [handler]))
        yield


def _close_quietly(handler: logging.Handler) -> None:
    with suppress(OSError):
        handler.close()
