"""Whatever befalls an extension, the run has a whole result."""

import json
import shutil
import uuid

import numpy as np
import pytest

import sonder
from sonder.runs.folder import RunFolder
from sonder.training.stored import StoredRun
from sonder_cluster import checkpoints
from sonder_cluster.mirror import Mirror
from sonder_cluster.stores import DiskStore, UriStore
from sonder_envs.errors import InputError

TINY = {"rounds": 256, "worlds": 8, "hidden": 32, "batch": 32, "replay": 256, "episodes": 4}


@pytest.fixture(scope="module")
def results(local_ray, tmp_path_factory):
    """A run with a baseline, and a copy of it that was extended to 512 rounds."""
    root = tmp_path_factory.mktemp("results")
    with pytest.MonkeyPatch.context() as patch:
        without_reports(patch)
        old = sonder.train("assistive-1", "oracle", out=root / "old", baseline=True, **TINY)
        return old, sonder.resume(shutil.copytree(old.path, root / "new"), rounds=512)


def without_reports(patch):
    patch.setattr("sonder.reports.api.write_run_report", lambda *_: None)


@pytest.fixture
def run(results, tmp_path, monkeypatch):
    without_reports(monkeypatch)
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(results[0].path, tmp_path / "run")


def rounds_read(path):
    """Checks that the weights, the config, the curves and the baseline are of one result."""
    RunFolder(path).summary()
    runs = [StoredRun(path), StoredRun(path / "baseline")]
    assert all(each.tensors for each in runs)
    totals = [(r.summary["rounds"], r.settings.rounds, r.curves["rounds"][-1]) for r in runs]
    (total,) = np.unique(totals)
    return total


def mistype(run, monkeypatch):
    def save_then_stop(self, get_state):
        self.save(get_state())
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("sonder_cluster.rllib.algorithm.ITERATION_SECONDS", 0.02)
        patch.setattr(checkpoints.Checkpoints, "offer", save_then_stop)
        sonder.resume(run, rounds=2_000_000_000)


def test_a_mistyped_total_costs_nothing_and_leaves_no_trace(results, run, monkeypatch, capsys):
    mistype(run, monkeypatch)
    assert "The result of 256 rounds is kept" in capsys.readouterr().err
    assert rounds_read(run) == 256
    spare = shutil.copytree(run, run.with_name("spare"))
    assert sonder.resume(spare, rounds=256).weights_sha256 == results[0].weights_sha256
    assert sorted(DiskStore(spare).names()) == names_of(results[0])
    corrected = sonder.resume(run, rounds=512)
    assert corrected.weights_sha256 == results[1].weights_sha256 != results[0].weights_sha256
    assert corrected.baseline.weights_sha256 == results[1].baseline.weights_sha256
    assert not (run / "extension").exists()


def names_of(result):
    return sorted(DiskStore(result.path).names())


def test_a_refused_extension_changes_nothing(results, run, monkeypatch):
    def refuse(*_, **__):
        raise InputError("no such device")

    monkeypatch.setattr("sonder_cluster.driver.run_training", refuse)
    with pytest.raises(InputError, match="no such device"):
        sonder.resume(run, rounds=512)
    assert sorted(DiskStore(run).names()) == names_of(results[0])
    assert sonder.resume(run).rounds == rounds_read(run) == 256


def test_an_unfinished_runs_total_can_be_lowered_to_what_it_has_done(stored, local_ray, run):
    unfinished = stored("finished")
    config = json.loads((unfinished / "config.json").read_text())
    config["settings"]["rounds"] = 2_000_000_000
    (unfinished / "config.json").write_text(json.dumps(config))
    before = RunFolder(unfinished).summary()["weights_sha256"]
    (unfinished / "summary.json").write_bytes(b"")
    with pytest.raises(InputError, match="has done 1,024 already"):
        sonder.resume(unfinished, rounds=512)
    assert sonder.resume(unfinished, rounds=1024).weights_sha256 == before


def test_a_kill_at_any_write_on_disk_leaves_one_whole_result(run, monkeypatch):
    def write_and_read(store, name, content):
        write(store, name, content)
        seen.append(rounds_read(run))
        if store.folder == run and name == "config.json":
            shutil.copytree(run, "killed")

    write, seen = DiskStore.write, []
    with monkeypatch.context() as patch:
        patch.setattr(DiskStore, "write", write_and_read)
        sonder.resume(run, rounds=512)
    assert seen == sorted(seen) and set(seen) == {256, 512}
    assert sonder.resume("killed").rounds == 512
    assert sorted(DiskStore(run.with_name("killed")).names()) == sorted(DiskStore(run).names())


def test_a_kill_at_any_upload_leaves_one_whole_result(run, monkeypatch):
    def watching(change):
        def changed(store, name, *content):
            change(store, name, *content)
            if not name.rpartition("/")[2].startswith("."):
                getattr(download, change.__name__)(name, *content)
                seen.append(rounds_read(run))

        return changed

    uri, download, seen = f"fsspec+memory:///{uuid.uuid4().hex}/run", DiskStore(run), []
    Mirror(run, UriStore(uri)).push()
    monkeypatch.setattr(UriStore, "write", watching(UriStore.write))
    monkeypatch.setattr(UriStore, "delete", watching(UriStore.delete))
    sonder.resume(uri, rounds=512)
    assert seen == sorted(seen) and set(seen) == {256, 512}
    assert not [name for name in UriStore(uri).names() if name.startswith("extension")]
