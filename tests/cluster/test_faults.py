"""A few of the faults that need real processes. benchmarks/faults.py has the full set."""

import json
import socket
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
import ray
import yaml

from sonder.experiments.sweep_file import read_sweep
from sonder_cluster import addresses
from sonder_envs.errors import InputError

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "cluster/deploy"


@pytest.mark.extras
@pytest.mark.parametrize("faults", ["driver node", "processes runners"])
def test_a_killed_driver_or_node_changes_no_bit(faults):
    options = [*faults.split(), "--kills", "1", "--rounds", "50000", "--shared-disk"]
    options += ["--at-once", "2"]
    done = subprocess.run(
        [sys.executable, ROOT / "benchmarks/faults.py", *options], capture_output=True, text=True
    )
    assert done.stdout.count("bit-equal") == 2, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("127.0.0.1", "HOST:PORT"),
        ("127.0.0.1:99999", "HOST:PORT"),
        ("http://127.0.0.1:8265", "ray job submit"),
    ],
)
def test_a_malformed_address_is_refused(address, message):
    with pytest.raises(InputError, match=message):
        addresses.check_place(address, None)


def test_a_port_that_is_open_but_not_ray_is_refused(monkeypatch):
    monkeypatch.setattr(addresses, "ANSWER_SECONDS", 1)
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        pytest.raises(InputError, match="no Ray cluster answers"),
    ):
        addresses.check_place(f"127.0.0.1:{silent.getsockname()[1]}", None)


def test_the_deployment_files_are_well_formed_and_name_this_ray():
    launcher = yaml.safe_load((DEPLOY / "launcher.yaml").read_text())
    schema = Path(ray.__file__).parent / "autoscaler/ray-schema.json"
    jsonschema.validate(launcher, json.loads(schema.read_text()))
    job = yaml.safe_load((DEPLOY / "rayjob.yaml").read_text())["spec"]["rayClusterSpec"]
    minor = ray.__version__.rpartition(".")[0]
    assert job["rayVersion"].startswith(minor) and f":{minor}." in launcher["docker"]["image"]
    assert job["authOptions"]["mode"] == launcher["auth_mode"] == "token"
    subprocess.run(["bash", "-n", DEPLOY / "slurm.sh"], check=True)
    assert len(read_sweep(DEPLOY / "sweep.toml").cells) == 8
