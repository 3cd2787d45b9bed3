import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import psutil
import pytest
import ray
from ray._private import ray_constants, services

from sonder_cluster.startup import ray_session
from sonder_envs.errors import InputError, RunError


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
            }
        )

    monkeypatch.setattr(ray, "init", record)
    monkeypatch.setattr(ray, "shutdown", lambda: None)
    monkeypatch.setattr(ray, "is_initialized", lambda: False)
    monkeypatch.setattr("sonder_cluster.startup.AuthenticationTokenLoader", Mock())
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


def test_the_callers_sigterm_handler_survives_the_start(starts):
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ray_session():
        assert signal.getsignal(signal.SIGTERM) is signal.default_int_handler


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
    assert "Started a local Ray" in (tmp_path / "ray.log").read_text()
    assert (json.loads(output), errors) == ([], "")
    assert not any(map(alive, processes))


def alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
