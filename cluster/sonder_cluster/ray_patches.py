"""Every patch of Ray's private API. Check each against Ray's source when its version changes."""

import logging
import os
import shlex
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, Literal
from unittest.mock import patch

import ray
from ray._private import auto_init_hook, node, ray_constants, services, state, worker
from ray._private.parameter import RayParams
from ray._private.utils import write_ray_address
from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]
from ray.autoscaler.v2.sdk import get_cluster_status
from ray.job_config import JobConfig

# A Ray for one run has no use for these processes, and starting them takes most of its time.
UNUSED_SERVICES = ("start_api_server", "start_monitor", "start_log_monitor")
# For `ray job` and `ray list`. Each of the dashboard's other modules would be one more process.
DASHBOARD_MODULES = "JobHead,NodeHead,StateHead"
POLL_MILLISECONDS = 100

StartCheck = Callable[[Path, list[str]], None]
"""Takes Ray's log folder, and the names of its processes that have died. Ray swallows a
RuntimeError, so it raises another to end the start."""


def on_loopback() -> AbstractContextManager[Any]:
    """Ray reads its variable for this on import, which may have happened already."""
    return patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False)


def never_starting_by_itself() -> None:
    """For the end of a process, where RLlib's finalizers would start a Ray with its defaults."""
    auto_init_hook.enable_auto_connect = False


def without_uv_hook() -> AbstractContextManager[Any]:
    """Under `uv run`, Ray would upload the working folder and have each worker install it."""
    return patch.object(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False)


def only_the_drivers_path() -> AbstractContextManager[Any]:
    """For `ray.init`, which puts the current folder first on every worker's path.

    That folder may be a stranger's run, with a `numpy.py` in it.
    """
    serialize = JobConfig._serialize

    def without_others(config: JobConfig) -> str:
        own = {Path(entry).resolve() for entry in sys.path}
        config._py_driver_sys_path = [
            entry for entry in config._py_driver_sys_path if Path(entry).resolve() in own
        ]
        return serialize(config)

    return patch.object(JobConfig, "_serialize", without_others)


def forget_token() -> None:
    AuthenticationTokenLoader.instance().reset_cache()


@contextmanager
def lean_start() -> Iterator[None]:
    """For `ray.init`, when the Ray serves one run."""
    left_out: dict[str, Any] = dict.fromkeys(UNUSED_SERVICES, lambda *_, **__: None)
    with ExitStack() as patches:
        patches.enter_context(patch.multiple(node.Node, **left_out))
        patches.enter_context(_posix_quoting())
        # A SIGTERM to the command's process group must leave Ray up until the run has
        # checkpointed. Outside Linux, the shared group is how Ray ends with a killed driver.
        if sys.platform == "linux":
            apart = partial(services.ConsolePopen, process_group=0)
            patches.enter_context(patch.object(services, "ConsolePopen", apart))
        yield


@contextmanager
def checked_start(check: StartCheck) -> Iterator[None]:
    """`ray.init` waits until `check` raises. Left alone, it waits 30 s for a process that has
    died, and no longer for one that is only slow."""
    nodes: list[node.Node] = []
    start_head, read_port = node.Node.start_head_processes, node.wait_for_persisted_port
    get_node = services.get_node

    def remember(starting: node.Node) -> None:
        nodes.append(starting)
        start_head(starting)

    def wait_for(attempt: Callable[[], Any]) -> Any:
        while True:
            with suppress(RuntimeError, ray.exceptions.RayError):
                if answer := attempt():
                    return answer
            dead = [name for name, _ in nodes[0].dead_processes()]
            check(Path(nodes[0].get_logs_dir_path()).resolve(), dead)

    def await_port(*arguments: Any, timeout_ms: int) -> int:
        return wait_for(lambda: read_port(*arguments, timeout_ms=POLL_MILLISECONDS))

    def await_node(*arguments: Any) -> Any:
        wait_for(lambda: nodes[0].get_gcs_client().get_all_node_info(timeout=1))
        return get_node(*arguments)

    with (
        patch.object(node.Node, "start_head_processes", remember),
        patch.object(node, "wait_for_persisted_port", await_port),
        patch.object(services, "get_node", await_node),
    ):
        yield


def shut_down_with(kill: Callable[[], None]) -> None:
    """Ray would wait a second for a graceful end, and then leave its workers to notice in time."""
    with patch.object(node.Node, "kill_all_processes", lambda *_, **__: kill()):
        ray.shutdown()


def notices_to(logger: logging.Logger) -> AbstractContextManager[Any]:
    """Ray prints its nodes' warnings to the terminal, whatever `log_to_driver` says."""

    def log(notice: dict[str, Any], ignore_prefix: bool) -> None:
        logger.warning("\n".join(notice["lines"]))

    return patch.object(worker, "print_to_stdstream", log)


def log_folder() -> Path | None:
    """Where the Ray processes of this node write."""
    return Path(own.get_logs_dir_path()).resolve() if (own := worker._global_node) else None


def started_here() -> bool:
    """Whether this process started the running Ray, as opposed to joining it."""
    return bool(worker._global_node and worker._global_node.head)


def restarts_of(actor: Any) -> int:
    """Ray's public state API would need the dashboard."""
    return int(state.actors(actor._actor_id.hex()).get("NumRestarts", 0))


def is_restarting(actor: Any) -> bool:
    return state.actors(actor._actor_id.hex()).get("State") == "RESTARTING"


def death_of(actor_id: str) -> Literal["memory", "node", "process"] | None:
    """What Ray puts an actor's death down to. None until it has found the actor dead."""
    if (actor := state.actors(actor_id)).get("State") != "DEAD":
        return None
    if actor["DeathCause"].HasField("oom_context"):
        return "memory"
    context = actor["DeathCause"].actor_died_error_context
    return "node" if context.reason == context.NODE_DIED else "process"


def free_cpus() -> list[float]:
    """Of each node."""
    return [node.get("CPU", 0) for node in state.available_resources_per_node().values()]


def nodes_are_coming() -> bool:
    """Whether the cluster's autoscaler is starting any."""
    status = get_cluster_status(worker.global_worker.node.gcs_address)
    return bool(status.pending_launches or status.pending_nodes)


def may_use_gpu() -> bool:
    """Ray shows every GPU of a node to all its workers, even to those that have reserved none."""
    return worker.global_worker.mode != ray.WORKER_MODE or bool(ray.get_gpu_ids())


def start_node(**options: Any) -> tuple[str, str]:
    """As `ray start`, until this process ends. Returns the address, and the job API's URL."""
    start_process = services.start_ray_process

    def start_lean(command: list[str], process_type: str, **options: Any) -> Any:
        if process_type == ray_constants.PROCESS_TYPE_DASHBOARD:
            command = [*command, f"--modules-to-load={DASHBOARD_MODULES}"]
        return start_process(command, process_type, **options)

    with patch.object(services, "start_ray_process", start_lean), _posix_quoting():
        started = node.Node(RayParams(**options), head=not options["gcs_address"])
    # Without it, a job joins whichever Ray on this machine is found first.
    write_ray_address(started.gcs_address)
    return started.gcs_address, f"http://{started.webui_url}"


def runner_config_by_value() -> AbstractContextManager[Any]:
    """RLlib passes runners their config by reference, and Ray prints an error about that."""
    from ray.rllib.env.env_runner_group import EnvRunnerGroup

    by_value = property(lambda group: group._remote_config, lambda group, reference: None)
    return patch.object(EnvRunnerGroup, "_remote_config_obj_ref", by_value, create=True)


def patient_stops() -> AbstractContextManager[Any]:
    """As a search ends, Tune kills any trial that has not stopped in 10 s. With this it waits as
    long as at any other stop: TUNE_FORCE_TRIAL_CLEANUP_S, or 10 minutes."""
    from ray.tune.execution.tune_controller import TuneController

    usual = property(lambda tune: tune._actor_cleanup_timeout, lambda tune, seconds: None)
    return patch.object(TuneController, "_actor_force_cleanup_timeout", usual, create=True)


class StaysInDirectory:
    """For a Trainable. Tune would change directory, and users' code may open relative paths."""

    def _setup_logdir(self) -> None:
        with patch.dict(os.environ, RAY_CHDIR_TO_TRIAL_DIR="0"):
            super()._setup_logdir()  # type: ignore[misc]


def _posix_quoting() -> AbstractContextManager[Any]:
    """Ray quotes its commands by Windows's rules everywhere, which fails on an apostrophe."""
    join = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
    return patch.object(subprocess, "list2cmdline", join)
