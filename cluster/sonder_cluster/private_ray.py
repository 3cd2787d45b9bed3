"""What a Ray that keeps to itself needs from its machine: variables, folders and memory."""

import os
import re
import secrets
import shlex
import shutil
import site
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from sonder_envs.errors import RunError
from sonder_envs.resources import GB, MB, address_limit, memory_limit, usable_cores
from sonder_envs.writing import write_files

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
# Ray sizes these pools by the machine's cores, however few of them are ours.
THREAD_POOLS = (
    "RAY_num_server_call_thread",
    "RAY_gcs_server_rpc_server_thread_num",
    "RAY_gcs_server_rpc_client_thread_num",
    "RAY_worker_num_grpc_internal_threads",
)
CORES_PER_POOL_THREAD = 4
# A socket's path has 103 bytes at most on macOS, and Ray adds up to 71 to its temporary folder.
LONGEST_ROOT = 32
SHORT_FOLDERS = ("/tmp", "/var/tmp", "/dev/shm", "/run")
SHARED_MEMORY = Path("/dev/shm")
STORE_SHARE = 0.3
SMALLEST_STORE = 128 * MB
# Ray refuses a larger store on macOS. A table that does not fit in it goes through the disk.
LARGEST_STORE = (2 if sys.platform == "darwin" else 8) * GB


@contextmanager
def private_variables() -> Iterator[dict[str, str]]:
    """The environment for the processes of a Ray that keeps to itself, with a token of its own."""
    pool = str(max(1, usable_cores() // CORES_PER_POOL_THREAD))
    with tempfile.TemporaryDirectory(prefix="sonder-ray-") as home:
        # Ray asks the cloud's metadata service who it is unless HOME holds a cluster file.
        token = Path(home, "token")
        write_files({Path(home, "ray_bootstrap_config.yaml"): "{}\n", token: secrets.token_hex(32)})
        yield {
            **LOCAL_VARIABLES,
            **{name: os.environ.get(name, pool) for name in THREAD_POOLS},
            "HOME": home,
            # Python finds what `pip install --user` installed by way of HOME.
            "PYTHONUSERBASE": site.getuserbase(),
            "RAY_AUTH_TOKEN_PATH": str(token),
        }


def worker_environment() -> dict[str, Any]:
    """Ray's `runtime_env`. Users' code gets the real HOME, with its credentials and caches."""
    environment: dict[str, Any] = {"env_vars": {"HOME": str(Path.home())}}
    # Ray hands Python's path to a shell as it is.
    if sys.platform != "win32" and (quoted := shlex.quote(sys.executable)) != sys.executable:
        environment["py_executable"] = quoted
    return environment


def temporary_root(spare: str) -> Path:
    """Where Ray's `ray` folder of logs goes: where the user said, or else in `spare`."""
    root = Path(os.environ.get("RAY_TMPDIR") or tempfile.gettempdir()).absolute()
    with suppress(OSError):
        root.mkdir(parents=True, exist_ok=True)
    # On a shared machine, another user may own that folder.
    return root if _is_writable(root / "ray" if (root / "ray").exists() else root) else Path(spare)


@contextmanager
def short_path(folder: Path) -> Iterator[str]:
    """A path to `folder` under which Ray's sockets fit: its own, or else a link."""
    if sys.platform == "win32" or re.fullmatch(rf"[\w/.-]{{1,{LONGEST_ROOT}}}", str(folder), re.A):
        yield str(folder)
        return
    parent = next(filter(_is_writable, map(Path, SHORT_FOLDERS)), None)
    if parent is None:
        raise RunError(
            f"Ray's sockets need a short path, and {folder} is not one; set RAY_TMPDIR to a "
            f"writable folder whose path has at most {LONGEST_ROOT} plain characters"
        )
    with tempfile.TemporaryDirectory(prefix="sonder-", dir=parent) as holder:
        (link := Path(holder, "t")).symlink_to(folder)
        yield str(link)


def memory_options(disk: str) -> dict[str, Any]:
    """For `ray.init`, which would go by the machine's memory. `disk` stands in for /dev/shm."""
    memory = memory_limit().size
    store = max(SMALLEST_STORE, min(int(memory * STORE_SHARE), LARGEST_STORE))
    if address_limit():  # Every process maps the whole store.
        store = SMALLEST_STORE
    shared = shutil.disk_usage(SHARED_MEMORY).free if _is_writable(SHARED_MEMORY) else 0
    in_memory = shared >= min(store, GB)
    return {
        "object_store_memory": min(store, shared * 9 // 10) if in_memory else store,
        "_plasma_directory": None if in_memory else disk,
        "_memory": memory - store,
    }


def _is_writable(folder: Path) -> bool:
    return folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)
