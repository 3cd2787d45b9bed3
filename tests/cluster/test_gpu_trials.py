"""Trials reserve a GPU, or stay off it. Ray's GPUs are only counts, so these need no real one."""

import json
import subprocess
import sys

import pytest
import ray

import sonder
from sonder_cluster.loopback import loopback_cluster
from sonder_cluster.rllib import Emote, EmoteConfig
from sonder_envs.errors import InputError, RunError

SWEEP = """
games = ["assistive-1"]
methods = ["selfish"]
seeds = 16
population = 16
[parameters]
device = {devices}
"""
# In place of training, each trial notes the GPUs that it has and the device that it would ask for.
WORK = """
import json, ray
from sonder_cluster.rllib import EmoteConfig

def run_one(path, threads, on_progress):
    settings = json.loads((path / "config.json").read_text())["settings"]
    taken = EmoteConfig().emote("assistive-1", **settings).training_settings.device
    (path / f"{settings['device']}.json").write_text(json.dumps([len(ray.get_gpu_ids()), taken]))
"""
DRIVER = """
import sys
from pathlib import Path
from sonder.experiments import runner
from sonder.experiments.sweep_file import read_sweep
from sonder.runs.config import RunOptions
from sonder.runs.folder import RunFolder

config, runner.__name__ = read_sweep(Path("sweep.toml")), "noting"
trials = [config.trial(cell) for cell in config.cells]
assert not runner.run_trials(RunFolder(Path.cwd()), trials, RunOptions(sys.argv[1]), threads=1)
"""


def sweep_file(folder, *devices):
    (folder / "sweep.toml").write_text(SWEEP.format(devices=list(devices)))
    return folder / "sweep.toml"


@pytest.mark.extras
def test_a_sweeps_trials_reserve_the_gpu_or_stay_off_it(tmp_path):
    sweep_file(tmp_path, "auto", "cuda", "cuda-torch")
    (tmp_path / "noting.py").write_text(WORK)
    with loopback_cluster() as cluster:
        cluster.add_node(2, gpus=1)
        command = [sys.executable, "-c", DRIVER, cluster.address]
        subprocess.run(command, cwd=tmp_path, env=cluster.variables, check=True, timeout=600)
    notes = (each for each in tmp_path.glob("trials/*/*.json") if each.stem != "config")
    noted = {each.stem: json.loads(each.read_text()) for each in notes}
    assert noted == {"auto": [0, "cpu"], "cuda": [1, "cuda"], "cuda-torch": [1, "cuda-torch"]}


@pytest.mark.parametrize(
    ("mode", "gpus", "device"),
    [(ray.SCRIPT_MODE, [], "auto"), (ray.WORKER_MODE, [0], "auto"), (ray.WORKER_MODE, [], "cpu")],
)
def test_auto_takes_a_gpu_only_in_a_driver_or_where_one_is_reserved(
    monkeypatch, mode, gpus, device
):
    monkeypatch.setattr("ray._private.worker.global_worker.mode", mode)
    monkeypatch.setattr(ray, "get_gpu_ids", lambda: gpus)
    assert EmoteConfig().emote("assistive-1", seeds=16).training_settings.device == device


@pytest.mark.parametrize(("device", "gpus"), [("auto", None), ("cuda", 1)])
def test_a_tune_trial_that_names_the_gpu_reserves_one(device, gpus):
    config = EmoteConfig().emote("assistive-1", device=device).env_runners(num_env_runners=1)
    bundles = Emote.default_resource_request(config.to_dict()).bundles
    assert [bundle.get("GPU") for bundle in bundles] == [gpus, None]


def test_a_sweep_that_names_a_missing_gpu_starts_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(ray, "is_initialized", lambda: False)
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    with pytest.raises(InputError, match="finds no CUDA GPU"):
        sonder.sweep(sweep_file(tmp_path, "cpu", "cuda"), out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_trials_do_not_wait_for_a_gpu_that_a_private_ray_lacks(local_ray, tmp_path):
    if ray.cluster_resources().get("GPU"):
        pytest.skip("this Ray has a GPU")
    with pytest.raises(RunError, match=r"needs a GPU, and no node has one.*sonder resume"):
        sonder.sweep(sweep_file(tmp_path, "cuda"), out=tmp_path / "out")
