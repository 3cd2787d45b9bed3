"""What cannot start says why."""

import os
import subprocess
import sys
import threading
from unittest.mock import Mock

import pytest
import ray
from ray.exceptions import ActorUnavailableError, ObjectLostError, OutOfMemoryError

from sonder.experiments import capacity
from sonder.experiments.sweep_file import read_sweep
from sonder_cluster import restarts, waiting
from sonder_cluster.tabular import actors
from sonder_envs.errors import ShortageError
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
from sonder_cluster.tabular import actors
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


@pytest.fixture
def cluster(monkeypatch):
    """A cluster that was joined, whose waits are short. `sizes` has each node's CPUs."""

    def reserve(bundles):
        fits = sum(int(size / bundles[0]["CPU"]) for size in cluster.sizes) >= len(bundles)
        return Mock(wait=lambda seconds: fits)

    cluster = Mock(sizes=[], coming=Mock(return_value=False))
    nodes = lambda: [{"Alive": True, "Resources": {"CPU": n}} for n in cluster.sizes]  # noqa: E731
    monkeypatch.setattr(ray, "nodes", nodes)
    changes = {
        **dict.fromkeys(("WATCH_SECONDS", "SHARE_SECONDS", "JOIN_SECONDS"), 0.001),
        "NOTICE_SECONDS": 60,
        "started_here": lambda: False,
        "nodes_are_coming": cluster.coming,
        "free_cpus": lambda: cluster.sizes,
        "placement_group": reserve,
        "remove_placement_group": Mock(),
    }
    for name, value in changes.items():
        monkeypatch.setattr(waiting, name, value)
    return cluster


@pytest.mark.parametrize(
    ("sizes", "count", "wanted", "each"),
    [
        ([1, 1], 2, 1, 1),
        ([0, 1], 2, 1, 0.5),
        ([1, 1], 3, 1, 0.5),
        ([2], 3, 1, 0.66),
        ([1, 1, 2], 6, 1, 0.5),
        ([2, 3], 1, 4, 3),
    ],
)
def test_actors_ask_for_no_more_than_the_nodes_can_hold(cluster, sizes, count, wanted, each):
    cluster.sizes = sizes
    assert waiting.cpus_for("an actor", count, wanted) == each


def test_actors_wait_for_the_nodes_that_an_autoscaler_is_starting(cluster, monkeypatch):
    cluster.sizes, cluster.coming.return_value = [1], True
    group = Mock(wait=lambda seconds: cluster.coming.call_count > 20)
    monkeypatch.setattr(waiting, "placement_group", lambda bundles: group)
    assert waiting.cpus_for("an actor", 2) == 1


def test_actors_give_up_on_a_cluster_with_no_cpus(cluster):
    cluster.sizes = [0]
    with pytest.raises(ShortageError, match="an actor cannot start: no node has any CPUs"):
        waiting.cpus_for("an actor", 2)


def test_a_wait_for_a_gpu_that_no_node_has_ends(cluster):
    cluster.sizes, ended = [4], threading.Event()
    with (
        pytest.raises(ShortageError, match="it needs a GPU, and no node has one"),
        waiting.awaiting("a trial", 1, gpus=1, give_up=ended.set),
    ):
        assert ended.wait(30)


def test_work_that_would_fit_may_queue(cluster):
    cluster.sizes, looks, give_up = [4], threading.Semaphore(0), Mock()
    with waiting.awaiting("a trial", 4, still=lambda: looks.release() or True, give_up=give_up):
        assert all(looks.acquire(timeout=30) for _ in range(20))
    assert not give_up.called


def test_rllib_is_not_left_to_wait_for_env_runners_that_cannot_fit(cluster):
    cluster.sizes = [4]
    with (
        pytest.raises(ShortageError, match="5 of them need 5 CPUs, and Ray has 4"),
        waiting.starting_runners(5, 1),
    ):
        pytest.fail("RLlib would wait for ever")


def test_a_death_is_put_down_to_what_ray_found(monkeypatch):
    assert "memory" in restarts.fate(OutOfMemoryError("95% is in use"))
    assert restarts.fate(ObjectLostError("ab", None, "")) == "was lost with its node"
    monkeypatch.setattr(restarts, "WATCH_SECONDS", 0)
    lost = ActorUnavailableError("Connection reset", ray.ActorID.nil().binary())
    for cause, fate in (("node", "was lost with its node"), ("process", "crashed or was killed")):
        monkeypatch.setattr(restarts, "death_of", Mock(side_effect=[None, None, cause]))
        assert restarts.fate(lost) == fate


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


def test_the_seeds_of_a_gymnasium_run_give_up_on_a_cluster_with_no_cpus(cluster, monkeypatch):
    cluster.sizes, cancelled = [0], threading.Event()

    def get(call):
        assert cancelled.wait(30)
        raise ray.exceptions.TaskCancelledError()

    fake = Mock(cluster_resources=dict, get=get, cancel=lambda *_, **__: cancelled.set())
    monkeypatch.setattr(actors, "ray", fake)
    with pytest.raises(ShortageError, match="a seed's task cannot start: no node has any CPUs"):
        next(actors.in_tasks(Mock(), range(2)))
