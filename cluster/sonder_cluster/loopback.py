"""A cluster of several nodes on this machine, for trying jobs and faults.

It has token authentication on, and the guards of a private Ray. `python -m sonder_cluster.loopback`
runs one until Ctrl-C, and prints what `ray job submit` needs.
"""

import json
import os
import shlex
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any
from unittest.mock import patch

import psutil
from ray._private import services
from ray._private.node import Node
from ray._private.parameter import RayParams
from ray._private.ray_constants import PROCESS_TYPE_DASHBOARD
from ray._private.utils import write_ray_address

from sonder_cluster.interrupts import sigterm_as_interrupt
from sonder_cluster.startup import kill_with_descendants, private_variables
from sonder_cluster.stores import JOB_RUNS
from sonder_envs.errors import RunError

NODE_PROGRAM = "from sonder_cluster.loopback import serve_node; serve_node()"
STORE_BYTES = 200 * 2**20
# For `ray job` and `ray list`. Each of the dashboard's other modules would be one more process.
DASHBOARD_MODULES = "JobHead,NodeHead,StateHead"


class LoopbackCluster:
    """`variables` is the environment with which a command can reach the cluster."""

    def __init__(self, variables: dict[str, str], stack: ExitStack) -> None:
        self.variables = os.environ | variables | {"RAY_TMPDIR": variables["HOME"]}
        self.variables.pop("RAY_ADDRESS", None)
        self.nodes: list[psutil.Popen] = []
        self.address = self.jobs_url = ""
        self._stack = stack

    def add_node(self, cpus: int, *, jobs: bool = False, prefix: Sequence[str] = ()) -> None:
        """The first node is the head, and may take `jobs`. `prefix` wraps its command."""
        options = {
            "num_cpus": cpus,
            "gcs_address": self.address or None,
            "include_dashboard": jobs,
            "dashboard_port": None,  # Ray's usual one, or the next that is free.
            "include_log_monitor": False,
            "runtime_env_dir_name": f"runtime_resources_{len(self.nodes)}",
        }
        command = [*prefix, sys.executable, "-c", NODE_PROGRAM, json.dumps(options)]
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        node = psutil.Popen(command, env=self.variables, start_new_session=True, **pipes)
        self._stack.enter_context(node)
        self._stack.callback(kill_with_descendants, [node])
        self.nodes.append(node)
        if not (answer := node.stdout.readline()):
            raise RunError("a node of the loopback cluster failed to start")
        if not self.address:
            self.address, self.jobs_url = json.loads(answer)

    def kill_node(self, index: int) -> None:
        kill_with_descendants([self.nodes[index]])

    def submission(self, *command: Any, working_dir: Path | None = None) -> list[str]:
        """The `ray job submit` command that runs `command` as a job."""
        ray = [sys.executable, "-m", "ray.scripts.scripts"]
        options = ["--address", self.jobs_url]
        options += ["--working-dir", str(working_dir)] if working_dir else []
        return [*ray, "job", "submit", *options, "--", *map(str, command)]


@contextmanager
def loopback_cluster() -> Iterator[LoopbackCluster]:
    with ExitStack() as stack:
        yield LoopbackCluster(stack.enter_context(private_variables()), stack)


def serve_node() -> None:
    """Runs one node until its standard input closes."""
    options = json.loads(sys.argv[1])
    head = options["gcs_address"] is None
    parameters = RayParams(
        **options,
        object_store_memory=STORE_BYTES,
        min_worker_port=0,
        max_worker_port=0,
        node_manager_port=0,
        dashboard_agent_listen_port=0,
        no_monitor=True,
    )
    start_process = services.start_ray_process

    def start_lean(command: list[str], process_type: str, **options: Any) -> Any:
        if process_type == PROCESS_TYPE_DASHBOARD:
            command = [*command, f"--modules-to-load={DASHBOARD_MODULES}"]
        return start_process(command, process_type, **options)

    with patch.object(services, "start_ray_process", start_lean):
        node = Node(parameters, head=head, spawn_reaper=True)
    # As `ray start` does. Without it, a job joins whichever Ray on this machine is found first.
    write_ray_address(node.gcs_address)
    print(json.dumps([node.gcs_address, f"http://{node.webui_url}"]), flush=True)
    sys.stdin.read()


def main() -> None:
    with suppress(KeyboardInterrupt), sigterm_as_interrupt(), loopback_cluster() as cluster:
        # The nodes' own home folder ends with them, and their jobs' runs must not.
        (kept := Path.home() / JOB_RUNS).mkdir(exist_ok=True)
        Path(cluster.variables["HOME"], JOB_RUNS).symlink_to(kept)
        cluster.add_node(1, jobs=True)
        cluster.add_node(1)
        for name in ("RAY_AUTH_TOKEN_PATH", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"):
            print(f"export {name}={shlex.quote(cluster.variables[name])}")
        print(f"export RAY_API_SERVER_ADDRESS={cluster.jobs_url}")
        print(f"# Two nodes are up; --address {cluster.address}. Ctrl-C ends them.", flush=True)
        cluster.nodes[0].wait()


if __name__ == "__main__":
    main()
