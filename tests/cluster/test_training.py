import errno
import signal

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

from sonder_cluster.checkpoints import SECONDS_VARIABLE
from sonder_cluster.driver import run_training
from sonder_cluster.rllib import EmoteConfig
from sonder_cluster.tensorboard import read_scalars
from sonder_envs.writing import write_atomically

CONFIG = EmoteConfig().emote(
    "assistive-1", method="e-feature", seeds=2, rounds=1536, worlds=8, hidden=32, batch=32
)


def run(folder, on_progress=lambda rounds: None):
    folder.mkdir(exist_ok=True)
    settings = CONFIG.training_settings
    return run_training(CONFIG.problem, settings, folder, threads=1, on_progress=on_progress)


def scalars(folder):
    curves = read_scalars(folder / "tensorboard")
    speeds = curves.pop("speed/rounds_per_second")
    return (
        curves,
        [step for step, _ in speeds],
        read_scalars(folder / "tensorboard/e-feature/seed-1"),
    )


@pytest.fixture(scope="module")
def unbroken(local_ray, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    return folder, *run(folder)


def test_tensorboard_has_the_curves_and_the_pictures(unbroken):
    folder, _, curves = unbroken
    means, steps, second_seed = scalars(folder)
    assert steps == curves["rounds"].tolist() == list(range(128, 1537, 128))
    losses = curves["loss/learner"]
    assert [value for _, value in means["loss/learner"]] == pytest.approx(losses.mean(1))
    assert [value for _, value in second_seed["loss/learner"]] == pytest.approx(losses[:, 1])
    reader = EventAccumulator(str(folder / "tensorboard" / "e-feature")).Reload()
    assert reader.PluginTagToContent("images")


RESUMES_FROM = {"interrupt": 896, "crash": 0, "truncated checkpoint": 640, "full disk": 768}


def write_six(path, *parts):
    if int(path.stem) > 6:
        raise OSError(errno.ENOSPC, "No space left on device")
    write_atomically(path, *parts)


@pytest.mark.parametrize("fault", RESUMES_FROM)
def test_a_resumed_run_ends_as_an_unbroken_one(unbroken, tmp_path, monkeypatch, fault):
    def strike(rounds):
        if rounds == 768 and fault == "interrupt":
            signal.raise_signal(signal.SIGINT)
        elif rounds == 768 and fault != "full disk":
            raise KeyboardInterrupt

    monkeypatch.setenv(SECONDS_VARIABLE, "999" if fault in ("interrupt", "crash") else "0")
    stop = OSError if fault == "full disk" else KeyboardInterrupt
    with monkeypatch.context() as patch, pytest.raises(stop):
        patch.setattr("sonder_cluster.checkpoints.write_atomically", write_six)
        run(tmp_path / "before", strike)
    moved = (tmp_path / "before").rename(tmp_path / "after")
    if fault == "truncated checkpoint":
        newest = max((moved / "checkpoints").iterdir())
        newest.write_bytes(newest.read_bytes()[:1000])
    progress = []
    model, curves = run(moved, progress.append)

    folder, expected_model, expected_curves = unbroken
    assert progress[0] == RESUMES_FROM[fault]
    torch.testing.assert_close(model.state_dict(), expected_model.state_dict(), rtol=0, atol=0)
    np.testing.assert_equal(curves, expected_curves)
    assert scalars(moved) == scalars(folder)
