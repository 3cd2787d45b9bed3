import json
import os
import re
import shlex
import signal
import site
import socket
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import psutil
import pytest
import ray
from ray._private import ray_constants, services

from sonder_cluster import private_ray, startup
from sonder_cluster.startup import ray_session
from sonder_envs.errors import InputError, RunError
from sonder_envs.resources import GB, Limit


@pytest.fixture
def starts(monkeypatch, tmp_path):
    """What `ray.init` would have seen, on a machine with none of our variables set."""
    for name in [name for name in os.environ if name.startswith("RAY_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(ray_constants, "ENABLE_RAY_CLUSTER", True)
    monkeypatch.setattr(ray._private.worker, "_global_node", None)
    monkeypatch.setattr(services, "node_ip_address_from_perspective", lambda *_: "outward")
    calls = []

    def record(**arguments):
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        calls.append(
            arguments
            | {
                "environment": dict(os.environ),
                "cluster_file": (Path.home() / "ray_bootstrap_config.yaml").exists(),
                "token": Path(os.environ["RAY_AUTH_TOKEN_PATH"]).read_text(),
                "node_address": services.get_node_ip_address(),
                "temporary": Path(os.environ["RAY_TMPDIR"]).resolve(),
                "uv_hook": ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV,
            }
        )

    monkeypatch.setattr(ray, "init", record)
    monkeypatch.setattr(ray, "shutdown", lambda: None)
    monkeypatch.setattr(ray, "is_initialized", lambda: False)
    # A session's end removes this folder, and other tests' Ray may be running.
    monkeypatch.setattr("sonder_cluster.ray_patches.log_folder", lambda: None)
    monkeypatch.setattr("sonder_cluster.ray_patches.AuthenticationTokenLoader", Mock())
    handler = signal.getsignal(signal.SIGTERM)
    yield calls
    signal.signal(signal.SIGTERM, handler)


def test_a_local_ray_is_told_to_contact_nothing_outside(starts, tmp_path):
    before = dict(os.environ)
    with ray_session(cores=3):
        assert dict(os.environ) == before
    (start,) = starts
    assert (start["address"], start["num_cpus"]) == ("local", 3)
    assert start["cluster_file"]
    assert start["node_address"] == "127.0.0.1"
    assert len(start["token"]) == 64
    assert start["environment"]["RAY_USAGE_STATS_ENABLED"] == "0"
    assert start["environment"]["RAY_USAGE_STATS_REPORT_URL"].startswith("http://127.0.0.1:")
    assert start["environment"]["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] == "0"
    assert start["runtime_env"]["env_vars"]["HOME"] == str(tmp_path)
    assert not Path(start["environment"]["HOME"]).exists()
    assert not list(tmp_path.iterdir())


def test_rays_processes_find_what_was_installed_for_the_user(starts, monkeypatch, tmp_path):
    monkeypatch.delenv("PYTHONUSERBASE", raising=False)
    monkeypatch.setattr(site, "USER_BASE", None)
    with ray_session():
        command = [sys.executable, "-c", "import site; print(site.getuserbase())"]
        seen = subprocess.check_output(command, env=starts[0]["environment"], text=True)
    assert Path(seen.strip()).is_relative_to(tmp_path)


def test_workers_run_this_python_whatever_its_path_and_even_under_uv(starts, monkeypatch):
    monkeypatch.setattr(sys, "executable", "/it's my/python")
    with ray_session():
        assert shlex.split(starts[0]["runtime_env"]["py_executable"]) == ["/it's my/python"]
    assert not starts[0]["uv_hook"]


def test_sockets_fit_under_a_long_temporary_folder(starts, monkeypatch, tmp_path):
    monkeypatch.setenv("RAY_TMPDIR", str(long := tmp_path / ("long " * 20)))
    with ray_session():
        root = starts[0]["environment"]["RAY_TMPDIR"]
    assert starts[0]["temporary"] == long.resolve()
    assert len(f"{root}/ray/session_2000-01-01_00-00-00_000000_4194304/sockets/plasma_store") <= 103
    assert long.is_dir() and not os.path.lexists(root)


@pytest.mark.parametrize(("cores", "gigabytes", "cpus"), [(3, 16, 3), (64, 2, 2)])
def test_ray_gets_the_processs_share(starts, monkeypatch, tmp_path, cores, gigabytes, cpus):
    monkeypatch.setattr(startup, "usable_cores", lambda: cores)
    for module in (startup, private_ray):
        monkeypatch.setattr(module, "memory_limit", lambda: Limit(gigabytes * GB, ""))
    monkeypatch.setattr(private_ray, "SHARED_MEMORY", tmp_path / "missing")
    with ray_session():
        (start,) = starts
    assert start["num_cpus"] == cpus
    assert start["object_store_memory"] < gigabytes * GB / 3
    assert start["object_store_memory"] + start["_memory"] == gigabytes * GB
    assert start["_plasma_directory"] == start["environment"]["RAY_TMPDIR"]


def test_a_start_that_was_only_too_slow_is_tried_again(starts, monkeypatch):
    monkeypatch.setattr(ray, "init", init := Mock(side_effect=[TimeoutError(), None]))
    with ray_session():
        assert init.call_count == 2


def test_the_callers_sigterm_handler_survives_the_start(starts):
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ray_session():
        assert signal.getsignal(signal.SIGTERM) is signal.default_int_handler


@pytest.mark.parametrize("error", [None, ValueError("uncaught")])
def test_a_script_keeps_rays_logs_only_if_it_failed(starts, monkeypatch, tmp_path, error):
    (logs := tmp_path / "session" / "logs").mkdir(parents=True)
    monkeypatch.delenv("RAY_TMPDIR", raising=False)
    monkeypatch.setattr("sonder_cluster.ray_patches.log_folder", lambda: logs)
    monkeypatch.setattr(startup, "atexit", exits := Mock())
    monkeypatch.setattr("sys.last_value", error, raising=False)
    startup.start_ray()
    exits.register.call_args.args[0]()
    assert logs.exists() == (error is not None)


def test_a_failed_start_is_explained(starts, monkeypatch):
    monkeypatch.setattr(ray, "init", Mock(side_effect=Exception("timed out")))
    with pytest.raises(RunError, match="Ray failed to start: timed out"), ray_session():
        pass


def test_an_address_where_nothing_listens_is_refused(starts):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(InputError, match=f"answers at {address}"), ray_session(address):
            pass
    assert not starts


def test_a_running_ray_is_used_and_left_running(local_ray):
    with ray_session():
        assert ray.get(ray.remote(lambda: os.environ["HOME"]).remote()) == str(Path.home())
    assert ray.is_initialized()


SESSION = """
import json, signal, sys, time
from pathlib import Path
import psutil, ray
from sonder_cluster.startup import ray_session

signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
try:
    with ray_session(cores=1, log_file=Path(sys.argv[1])):
        ray.get(ray.remote(lambda: print("from a worker")).remote())
        print("ready", flush=True)
        time.sleep(60)
except KeyboardInterrupt:
    print(json.dumps([child.pid for child in psutil.Process().children(recursive=True)]))
"""


def test_ray_listens_on_loopback_quietly_and_ends_with_its_driver(tmp_path):
    command = [sys.executable, "-c", SESSION, tmp_path / "ray.log"]
    with psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as driver:
        try:
            assert driver.stdout.readline() == "ready\n"
            processes = driver.children(recursive=True)
            groups = {os.getpgid(process.pid) for process in processes}
            listening = {
                connection.laddr.ip.removeprefix("::ffff:")
                for process in [driver, *processes]
                for connection in process.net_connections()
                if connection.status == psutil.CONN_LISTEN
            }
        finally:
            driver.send_signal(signal.SIGINT)
        output, errors = driver.communicate()
    assert listening == {"127.0.0.1"}
    assert sys.platform != "linux" or os.getpgrp() not in groups
    log = (tmp_path / "ray.log").read_text()
    assert "Started a local Ray" in log and "A worker printed:\nfrom a worker\n" in log
    assert not Path(re.search("Workers print to (.*)", log)[1]).parent.exists()
    assert (json.loads(output), errors) == ([], "")
    assert not any(map(alive, processes))


def alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_no_finalizer_starts_a_plain_ray_as_the_process_ends(monkeypatch):
    from ray._private import auto_init_hook

    from sonder_cluster import startup

    at_exit, starts = [], []
    monkeypatch.setattr(auto_init_hook, "enable_auto_connect", True)
    monkeypatch.setattr("atexit.register", at_exit.append)
    monkeypatch.setattr("ray.is_initialized", lambda: False)
    monkeypatch.setattr("ray.init", lambda: starts.append("plain"))
    monkeypatch.setattr(startup, "_start_locally", lambda *_: None)
    monkeypatch.setattr("sonder_cluster.ray_patches.log_folder", lambda: None)
    with startup.ray_session("local"):
        pass
    for function in at_exit:
        function()
    auto_init_hook.auto_init_ray()
    assert not starts
