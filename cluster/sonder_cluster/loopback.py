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

import psutil

from sonder_cluster.interrupts import sigterm_as_interrupt
from sonder_cluster.private_ray import private_variables, short_path
from sonder_cluster.ray_patches import start_node
from sonder_cluster.startup import kill_with_descendants
from sonder_cluster.stores import JOB_RUNS
from sonder_envs.errors import RunError

NODE_PROGRAM = "from sonder_cluster.loopback import serve_node; serve_node()"
STORE_BYTES = 200 * 2**20


class LoopbackCluster:
    """`variables` is the environment with which a command can reach the cluster."""

    def __init__(self, variables: dict[str, str], stack: ExitStack) -> None:
        root = stack.enter_context(short_path(Path(variables["HOME"])))
        self.variables = os.environ | variables | {"RAY_TMPDIR": root}
        self.variables.pop("RAY_ADDRESS", None)
        self.nodes: list[psutil.Popen] = []
        self.address = self.jobs_url = ""
        self._stack = stack

    def add_node(
        self, cpus: int, *, gpus: int = 0, jobs: bool = False, prefix: Sequence[str] = ()
    ) -> None:
        """The first node is the head, and may take `jobs`. `prefix` wraps its command."""
        options = {
            "num_cpus": cpus,
            "num_gpus": gpus,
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
    addresses = start_node(
        **json.loads(sys.argv[1]),
        object_store_memory=STORE_BYTES,
        min_worker_port=0,
        max_worker_port=0,
        node_manager_port=0,
        dashboard_agent_listen_port=0,
        no_monitor=True,
    )
    print(json.dumps(addresses), flush=True)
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
