"""What cannot start says why."""

import os
import subprocess
import sys
import threading

import pytest
import ray

from sonder.experiments import capacity
from sonder.experiments.sweep_file import read_sweep
from sonder_cluster import restarts, waiting
from sonder_envs.resources import GB, Limit

BROKEN = """
import os, sys
if any(part.endswith({script!r}) for part in sys.orig_argv[:3]):
    print("ImportError: a broken install", file=sys.stderr, flush=True)
    os._exit(1)
"""
SESSION = """
import sys
from sonder_cluster.startup import ray_session
from sonder_cluster.waiting import awaiting
from sonder_envs.errors import RunError
try:
    with ray_session("local", cores=1), awaiting("a trial", cpus=1):
        pass
except RunError as error:
    print(error)
"""


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("agent/main.py", "Ray failed to start: its runtime_env_agent ended"),
        ("default_worker.py", "Ray's workers end as they start"),
    ],
)
def test_a_process_that_dies_on_start_is_named_with_its_error(tmp_path, script, message):
    (tmp_path / "sitecustomize.py").write_text(BROKEN.format(script=script))
    paths = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    output = subprocess.check_output(
        [sys.executable, "-c", SESSION], env=os.environ | {"PYTHONPATH": paths}, timeout=120
    )
    assert output.decode().startswith(f"{message}: ImportError: a broken install. Ray's logs")


@pytest.mark.parametrize(
    ("cpus", "count", "free", "reason"),
    [
        (6, 1, 8, "it needs 6 of one node's CPUs, and the largest node has 4"),
        (1, 9, 0, "9 of them need 9 CPUs, and Ray has 8"),
        (2, 1, 1, "it is queued or slow to start, with 1 of Ray's 8 CPUs free"),
        (2, 1, 8, "it is slow to start"),
    ],
)
def test_a_long_wait_gives_its_reason(monkeypatch, cpus, count, free, reason):
    nodes = [{"Alive": size == 4, "Resources": {"CPU": size}} for size in (4, 4, 16)]
    monkeypatch.setattr(ray, "nodes", lambda: nodes)
    monkeypatch.setattr(ray, "available_resources", lambda: {"CPU": free})
    monkeypatch.setattr(waiting, "started_here", lambda: False)
    monkeypatch.setattr(waiting, "NOTICE_SECONDS", 0)
    monkeypatch.setattr(waiting, "WATCH_SECONDS", 0.001)
    said, spoke = [], threading.Event()

    def warn(text, *values):
        said.append(text % values)
        spoke.set()

    monkeypatch.setattr(waiting.logger, "warning", warn)
    with waiting.awaiting("a trial", cpus, count):
        assert spoke.wait(30)
    assert said[0].startswith(f"Waiting for a trial: {reason}")


@pytest.mark.parametrize(
    ("sweep", "gigabytes", "at_once"),
    [
        ('games = ["assistive-1"]', 64, None),
        ('games = ["assistive-1"]\n[parameters]\nreplay = [2000, 3000000]', 4, 2),
        ('scenarios = ["equal"]', 2, 2),
    ],
)
def test_no_more_trials_run_together_than_fit(monkeypatch, tmp_path, sweep, gigabytes, at_once):
    (tmp_path / "sweep.toml").write_text(f"seeds = 1\n{sweep}")
    config = read_sweep(tmp_path / "sweep.toml")
    monkeypatch.setattr("sonder_cluster.ray_patches.started_here", lambda: True)
    monkeypatch.setattr(capacity, "memory_limit", lambda: Limit(gigabytes * GB, ""))
    assert capacity.trials_at_once(map(config.trial, config.cells), 1, None, 4) == at_once


def test_each_death_of_a_runner_is_told_and_the_third_in_one_rollout_is_its_last(monkeypatch):
    counts, told, killed = {"steady": 0, "frail": 0}, [], []
    monkeypatch.setattr(restarts, "restarts_of", counts.get)
    monkeypatch.setattr(restarts.logger, "warning", lambda text, death: told.append(death))
    monkeypatch.setattr(ray, "kill", killed.append)
    watch = restarts.DeathWatch(list(counts), iter([0, 1024, 1024, 2048, 2048, 2048]).__next__)
    for _ in range(6):
        assert not killed
        counts["frail"] += 1
        watch.look()
        watch.look()
    assert killed == ["frail"] and len(told) == 5
    assert watch.verdict.startswith("env runner 2 died after 2,048 rounds, 3 times in a row")


def test_ray_can_be_imported_by_a_user_with_no_name_and_no_home():
    program = "import pwd; pwd.getpwuid = {}.__getitem__; import sonder_cluster.startup, ray.train"
    homeless = {name: value for name, value in os.environ.items() if name != "HOME"}
    subprocess.run([sys.executable, "-c", program], env=homeless, check=True)
