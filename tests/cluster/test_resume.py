import json

import pytest

import sonder
from sonder.runs.config import RunOptions
from sonder.runs.folder import new_run
from sonder.training.resolver import prepare
from sonder.workflows.train import Training
from sonder_cluster.checkpoints import SECONDS_VARIABLE, Checkpoints
from sonder_cluster.tensorboard import read_scalars
from sonder_envs.errors import InputError

pytestmark = pytest.mark.usefixtures("local_ray", "quick_reports")

TINY = {"rounds": 1024, "worlds": 8, "hidden": 32, "batch": 32, "episodes": 10}


@pytest.fixture
def finished(tmp_path):
    return sonder.train("assistive-1", "selfish", out=tmp_path / "finished", **TINY)


def test_an_interrupted_run_goes_on_after_its_folder_moved(finished, tmp_path, monkeypatch, caplog):
    def crash(done, total):
        if done == 512:
            raise KeyboardInterrupt

    monkeypatch.setenv(SECONDS_VARIABLE, "0")
    with pytest.raises(KeyboardInterrupt), new_run(tmp_path / "before", "") as folder:
        config = prepare("assistive-1", method="selfish", **TINY)
        folder.write_config("train", config | {"versions": {"numba": "0.1"}})
        Training(folder, RunOptions(on_progress=crash)).run()
    resumed = sonder.resume(folder.path.rename(tmp_path / "after"))
    assert (resumed.weights_sha256, resumed.metrics) == (finished.weights_sha256, finished.metrics)
    assert "began on numba 0.1" in caplog.text


def test_rounds_extends_a_finished_run(finished):
    before = read_scalars(finished.path / "tensorboard")["loss/learner"]
    assert sonder.resume(finished.path) == finished
    with pytest.raises(InputError, match="over this run's 1,024"):
        sonder.resume(finished.path, rounds=512)
    longer = sonder.resume(finished.path, rounds=1536)
    assert longer.rounds == 1536 and longer.weights_sha256 != finished.weights_sha256
    after = read_scalars(finished.path / "tensorboard")["loss/learner"]
    assert after[: len(before)] == before
    assert [path.name for path in (finished.path / "tensorboard").iterdir()] == ["selfish"]
    assert len(list((finished.path / "checkpoints").iterdir())) == 1
    assert [step for step, _ in after] == list(range(128, 1537, 128))


def test_a_cooperative_run_resumes(tmp_path, monkeypatch):
    def save_then_stop(checkpoints, get_state):
        checkpoints.save(get_state())
        raise KeyboardInterrupt

    unbroken = sonder.cooperate("equal", seeds=2, actors=0, out=tmp_path / "unbroken")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Checkpoints, "offer", save_then_stop)
        sonder.cooperate("equal", seeds=2, actors=0, out=tmp_path / "broken")
    with pytest.raises(InputError, match="is a `cooperate` run"):
        sonder.resume(tmp_path / "broken", rounds=5)
    assert sonder.resume(tmp_path / "broken").summary == unbroken.summary


def test_a_folder_without_a_run_is_refused_and_left_alone(tmp_path):
    with pytest.raises(InputError, match="not a run folder"):
        sonder.resume(tmp_path)
    assert not list(tmp_path.iterdir())
    (tmp_path / "config.json").write_text(json.dumps({"format": 1, "command": "play"}))
    with pytest.raises(InputError, match="cannot be resumed"):
        sonder.resume(tmp_path)
    config = {"format": 1, "command": "train", "versions": 3}
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(InputError, match="is damaged"):
        sonder.resume(tmp_path)
