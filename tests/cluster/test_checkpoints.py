import errno
import os
import signal
from contextlib import contextmanager
from unittest.mock import Mock

import numpy as np
import pytest

from sonder.runs.folder import new_run
from sonder_cluster import interrupts
from sonder_cluster.checkpoints import SECONDS_VARIABLE, Checkpoints, keeping_checkpoints
from sonder_envs.errors import RunError


def saved(folder, *states):
    checkpoints = Checkpoints(folder)
    for state in states:
        checkpoints.save(state)
    return sorted(folder.iterdir())


def test_the_last_two_are_kept_and_the_newest_is_loaded(tmp_path):
    assert Checkpoints(tmp_path).load() is None
    assert len(saved(tmp_path, "a", "b", "c")) == 2
    assert Checkpoints(tmp_path).load() == "c"


@pytest.mark.parametrize(
    "damage",
    [lambda b: b[:-1], lambda b: b"", lambda b: bytes(4), lambda b: b.replace(b"new", b"now")],
)
def test_a_damaged_checkpoint_falls_back_and_says_so(tmp_path, caplog, damage):
    older, newest = saved(tmp_path, "old", "new")
    newest.write_bytes(damage(newest.read_bytes()))
    assert Checkpoints(tmp_path).load() == "old"
    assert f"{newest} is damaged; falling back to {older.name}" in caplog.text


def test_an_offer_is_taken_only_when_due(tmp_path, monkeypatch):
    with keeping_checkpoints(tmp_path) as checkpoints:
        checkpoints.offer(lambda: "early")
    assert Checkpoints(tmp_path).load() is None
    monkeypatch.setenv(SECONDS_VARIABLE, "0")
    with keeping_checkpoints(tmp_path) as checkpoints:
        state = ["due"]
        checkpoints.offer(lambda: state)
        state.append("later")
    assert Checkpoints(tmp_path).load() == ["due"]


@pytest.mark.parametrize(("cost", "saves"), [(0.1, [8, 16, 24, 32]), (1, [8, 31])])
def test_costly_checkpoints_come_less_often(tmp_path, monkeypatch, cost, saves):
    monkeypatch.delenv(SECONDS_VARIABLE, raising=False)
    now, taken = 0, []
    clock = Mock(monotonic=lambda: now, thread_time=lambda: cost * len(taken))
    monkeypatch.setattr("sonder_cluster.checkpoints.time", clock)
    checkpoints = Checkpoints(tmp_path)
    while (now := now + 1) < 35:
        checkpoints.offer(lambda: taken.append(clock.monotonic()))
        checkpoints.wait()
    assert taken == saves


def test_a_full_disk_keeps_both_checkpoints_and_says_how_to_go_on(tmp_path, monkeypatch):
    def refuse(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    with (
        pytest.raises(RunError, match=r"disk is full.*sonder resume"),
        new_run(tmp_path, "") as run,
    ):
        run.write_config("train", {})
        before = saved(tmp_path / "checkpoints", "a", "b")
        monkeypatch.setattr(os, "fsync", refuse)
        Checkpoints(tmp_path / "checkpoints").save("c")
    assert sorted((tmp_path / "checkpoints").iterdir()) == before
    assert Checkpoints(tmp_path / "checkpoints").load() == "b"


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM], ids=lambda stop: stop.name)
def test_a_signal_checkpoints_then_prints_the_resume_command(tmp_path, capsys, monkeypatch, stop):
    monkeypatch.setattr(interrupts, "ECHO_SECONDS", 60)
    with (
        pytest.raises(KeyboardInterrupt),
        new_run(tmp_path / "my run", "") as run,
        keeping_checkpoints(run.path / "checkpoints") as checkpoints,
    ):
        run.write_config("train", {})
        for step in range(10):
            if step == 3:
                signal.raise_signal(stop)
                signal.raise_signal(stop)  # As `timeout` does.
            checkpoints.offer(lambda step=step: step)
    assert Checkpoints(run.path / "checkpoints").load() == 3
    assert f"sonder resume '{run.path}'" in capsys.readouterr().err


def test_a_later_second_signal_stops_at_once(tmp_path, monkeypatch):
    monkeypatch.setattr(interrupts, "ECHO_SECONDS", -1)
    with pytest.raises(KeyboardInterrupt), keeping_checkpoints(tmp_path) as checkpoints:
        signal.raise_signal(signal.SIGINT)
        signal.raise_signal(signal.SIGINT)
        checkpoints.offer(lambda: "never saved")
    assert Checkpoints(tmp_path).load() is None


def test_a_hang_up_checkpoints_and_leaves_its_message_in_the_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(interrupts, "ECHO_SECONDS", -1)
    closed = OSError(errno.EIO, "Input/output error")
    monkeypatch.setattr("sys.stderr", Mock(write=Mock(side_effect=closed)))
    with (
        handling_hang_ups(signal.SIG_DFL),
        pytest.raises(KeyboardInterrupt),
        new_run(tmp_path, "") as run,
    ):
        run.write_config("train", {})
        try:
            with keeping_checkpoints(tmp_path / "checkpoints") as checkpoints:
                signal.raise_signal(signal.SIGHUP)
                signal.raise_signal(signal.SIGHUP)
                checkpoints.offer(lambda: "saved")
        finally:
            raise closed  # As a progress bar does when it ends.
    assert Checkpoints(tmp_path / "checkpoints").load() == "saved"
    assert f"sonder resume {tmp_path}" in (tmp_path / "stopped.txt").read_text()


def test_under_nohup_a_hang_up_stops_nothing(tmp_path):
    with handling_hang_ups(signal.SIG_IGN), interrupts.deferred_interrupts() as requested:
        signal.raise_signal(signal.SIGHUP)
        assert signal.getsignal(signal.SIGHUP) == signal.SIG_IGN and not requested.is_set()


@contextmanager
def handling_hang_ups(handler):
    previous = signal.signal(signal.SIGHUP, handler)
    yield
    signal.signal(signal.SIGHUP, previous)


def test_a_finished_run_keeps_one_small_checkpoint(tmp_path):
    checkpoints, replay = Checkpoints(tmp_path), np.arange(10**7, dtype=np.uint8)
    checkpoints.save({"replay": 0})
    checkpoints.save({"replay": 1})
    checkpoints.save_last(lambda: {"replay": replay}, threads=2)
    (path,) = tmp_path.iterdir()
    assert path.stat().st_size < 10**5
    assert np.array_equal(checkpoints.load()["replay"], replay)
