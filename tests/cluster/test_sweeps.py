import csv
import os
import signal
import threading
import time
from unittest.mock import Mock

import pytest
from ray.tune.execution.tune_controller import TuneController
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tensorboard.plugins.hparams.metadata import parse_session_start_info_plugin_data

import sonder
from sonder_cluster.checkpoints import Checkpoints
from sonder_cluster.ray_patches import patient_stops
from sonder_envs.errors import InputError

pytestmark = pytest.mark.usefixtures("local_ray", "quick_reports")

TINY = {"rounds": 1024, "worlds": 8, "hidden": 32, "batch": 32, "episodes": 10}
TINY |= {"learning_rate": 1e-3}


def sweep_file(folder, seeds=2, **parameters):
    lines = [f"{key} = {value}" for key, value in (TINY | parameters).items()]
    head = f'games = ["assistive-1"]\nmethods = ["selfish"]\nseeds = {seeds}\n[parameters]\n'
    (folder / "sweep.toml").write_text(head + "\n".join(lines))
    return folder / "sweep.toml"


def test_a_failed_trial_is_named_and_an_edited_sweep_runs_only_what_it_lacks(tmp_path):
    out = tmp_path / "out"
    first = sonder.sweep(sweep_file(tmp_path, learning_rate=[1e30, 1e-3]), out=out, cores=1)
    ((name, reason),) = first.failed.items()
    assert name == "assistive-1 selfish learning_rate=1e+30, seeds 0-1"
    assert "not finite" in reason and name in first.report.read_text()
    (finished,) = out.glob("trials/*/summary.json")
    written = finished.stat().st_mtime_ns
    states = sonder.sweep(tmp_path / "sweep.toml", out=out, dry_run=True).trials
    assert list(states.values()) == ["failed", "done"]

    moved = out.rename(tmp_path / "moved")
    second = sonder.sweep(sweep_file(tmp_path, 3), out=moved, cores=1)
    (cell,) = second.cells
    assert not second.failed
    assert (moved / cell["trials"][0] / "summary.json").stat().st_mtime_ns == written
    assert cell["trials"][1].startswith("trials/assistive-1_selfish_seeds-2-2_")

    alone = sonder.train("assistive-1", "selfish", seeds=2, out=tmp_path / "alone", **TINY)
    rows = list(csv.DictReader(second.csv.read_text().splitlines()))
    assert [row["seed"] for row in rows] == ["0", "1", "2"]
    assert [row["sha256"] for row in rows[:2]] == alone.weights_sha256
    returns = alone.metrics["return/learner"]["per_seed"]
    assert [float(row["return/learner"]) for row in rows[:2]] == returns

    (run,) = (moved / "hparams").iterdir()
    (content,) = EventAccumulator(str(run)).Reload().PluginTagToContent("hparams").values()
    assert parse_session_start_info_plugin_data(content).hparams["method"].string_value == "selfish"

    with pytest.raises(InputError, match="holds a `train` run"):
        sonder.sweep(tmp_path / "sweep.toml", out=alone.path)
    assert (alone.path / "summary.json").exists()


def test_scenarios_give_the_tables_of_cooperate(tmp_path):
    (tmp_path / "sweep.toml").write_text('scenarios = ["equal"]\nseeds = 3\npopulation = 2')
    (cell,) = sonder.sweep(tmp_path / "sweep.toml", out=tmp_path / "out", cores=1).cells
    alone = sonder.cooperate("equal", seeds=3, actors=0, out=tmp_path / "alone")
    assert cell["checksums"] == alone.summary["tables_sha256"]
    assert cell["metrics"]["test_steps"] == alone.metrics["test_steps"]


def test_ctrl_c_checkpoints_the_running_trial(tmp_path, capsys, request):
    out = tmp_path / "out"

    def interrupt_once_training():
        while not over.wait(0.02):
            if any(out.glob("trials/*/tensorboard")):
                return os.kill(os.getpid(), signal.SIGINT)

    over = threading.Event()
    request.addfinalizer(over.set)
    threading.Thread(target=interrupt_once_training, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        sonder.sweep(sweep_file(tmp_path, 5, rounds=10**9), out=out, cores=1)
    assert f"sonder resume {out}" in capsys.readouterr().err
    (checkpoints,) = out.glob("trials/*/checkpoints")
    assert Checkpoints(checkpoints).load()["agent"]["rounds"] > 0
    states = sonder.sweep(tmp_path / "sweep.toml", out=out, dry_run=True).trials
    assert list(states.values()) == ["unfinished", "new"]


def test_a_stopping_trial_is_not_killed_while_it_checkpoints():
    slow, manager = object(), Mock()
    tune = TuneController.__new__(TuneController)
    with patient_stops():
        tune._actor_manager, tune._stopping_actors = manager, {slow: time.monotonic() - 60}
        tune._actor_cleanup_timeout, tune._actor_force_cleanup_timeout = 600, 10
        manager.is_actor_started.side_effect = lambda tracked_actor: not manager.next.called
        tune._cleanup_stopping_actors(force_all=True)
    assert manager.next.called and not manager.remove_actor.called
