import itertools
import shutil
import signal
import threading
import time
import uuid
from pathlib import Path
from unittest.mock import Mock

import pytest

from sonder.runs.folder import RunFolder, new_run, reopened_run
from sonder.runs.storage import file_names
from sonder_cluster import heartbeat, stores
from sonder_cluster.mirror import Mirror
from sonder_cluster.stores import DiskStore, UriStore
from sonder_envs.errors import InputError, RunError


@pytest.fixture
def uri(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return f"fsspec+memory:///{uuid.uuid4().hex}/run"


class Recording(DiskStore):
    def write(self, name, content):
        self.log.append(name)
        super().write(name, content)

    def delete(self, name):
        self.log.append(f"-{name}")
        super().delete(name)


def test_a_copy_gets_what_changed_in_an_order_that_is_safe_to_cut_short(tmp_path):
    disk, copy = DiskStore(tmp_path / "run"), Recording(tmp_path / "copy")
    Recording.log = []
    mirror = Mirror(disk.folder, copy)
    for name in ("summary.json", "a/summary.json", "a/1.checkpoint", "z/events", ".lock"):
        disk.write(name, b"1")
    mirror.push()
    assert copy.log == ["z/events", "a/1.checkpoint", "a/summary.json", "summary.json"]

    copy.log.clear()
    disk.delete("summary.json")
    disk.delete("a/1.checkpoint")
    disk.write("a/2.checkpoint", b"2")
    disk.write("z/events", b"12")
    mirror.push()
    assert copy.log == ["-summary.json", "z/events", "a/2.checkpoint", "-a/1.checkpoint"]


def test_a_checkpoint_replaced_during_a_slow_upload_still_arrives(tmp_path):
    class Slow(DiskStore):
        def write(self, name, content):
            disk.delete("1.checkpoint")
            super().write(name, content)

    disk, copy = DiskStore(tmp_path / "run"), Slow(tmp_path / "copy")
    disk.write("events", b"e")
    disk.write("1.checkpoint", b"1")
    Mirror(disk.folder, copy).push()
    assert copy.read("1.checkpoint") == b"1"


def test_a_run_reaches_its_uri_and_is_fetched_from_it(uri, capsys):
    with pytest.raises(KeyboardInterrupt), new_run(uri, "first") as first:
        first.write_config("train", {"seed": 7})
        DiskStore(first.path).write("deep/frames.gz", b"not really gzip")
        raise KeyboardInterrupt
    assert f"sonder resume {uri}" in capsys.readouterr().err
    with reopened_run(uri) as second:
        assert second.path != first.path and second.config()["seed"] == 7
        assert (second.path / "deep/frames.gz").read_bytes() == b"not really gzip"
        second.write_summary({})
    assert sorted(UriStore(uri).names()) == ["config.json", "deep/frames.gz", "summary.json"]
    with pytest.raises(InputError, match="not empty"), new_run(uri, "third"):
        pass


@pytest.mark.parametrize("remote", [False, True])
def test_a_second_writer_is_refused(uri, remote):
    place = uri if remote else "run"
    with new_run(place, "first") as first:
        first.write_config("train", {})
    with reopened_run(place), pytest.raises(InputError, match="in use"), reopened_run(place):
        pass
    assert len(list(Path("runs").glob("*/config.json"))) == len(list(Path("runs").glob("*")))


def test_storage_that_fails_at_the_end_loses_nothing(uri, monkeypatch):
    def refuse(*_):
        raise OSError("access denied")

    with pytest.raises(RunError, match="It is kept in runs/"), new_run(uri, "x") as run:
        run.write_summary({})
        monkeypatch.setattr(UriStore, "write", refuse)
    assert run.finished


def test_a_file_uri_is_a_path_and_an_unknown_scheme_is_refused(uri, tmp_path):
    with new_run((tmp_path / "my run").as_uri(), "x") as run:
        assert run.path == tmp_path / "my run"
    with pytest.raises(InputError, match="cannot open s4://bucket"), new_run("s4://bucket", "x"):
        pass
    assert not Path("runs").exists()


def test_a_run_outlasts_the_working_directory_of_its_job(tmp_path, monkeypatch, caplog):
    def start_job(name):
        (tmp_path / "working_dir_files" / name).mkdir(parents=True)
        monkeypatch.chdir(tmp_path / "working_dir_files" / name)

    monkeypatch.setenv("HOME", str(tmp_path))
    start_job("first")
    with new_run("runs/mine", "") as named, new_run(None, "unnamed") as unnamed:
        named.write_config("train", {"seed": 7})
    assert named.path.parent == unnamed.path.parent == tmp_path / "sonder-jobs/runs"
    assert Path("runs/mine/config.json").exists()

    start_job("second")
    shutil.rmtree(tmp_path / "working_dir_files/first")
    with reopened_run("runs/mine") as again:
        assert again.config()["seed"] == 7 and not caplog.text
    shutil.copytree(again.path, "uploaded")
    with reopened_run("uploaded"):
        assert "which Ray may delete" in caplog.text


def test_the_heartbeat_goes_on_during_a_slow_upload(uri, monkeypatch):
    def slow(store, name, content):
        ages.extend(age_after_a_beat(store) for _ in range(2))

    def age_after_a_beat(store):
        before = store.read_note(heartbeat.HEARTBEAT)[0]
        for _ in range(2000):
            if (now := store.read_note(heartbeat.HEARTBEAT)[0]) not in (before, b""):
                return float(now) - float(before or 0)
            time.sleep(0.005)

    ages = []
    monkeypatch.setattr(heartbeat, "BEAT_SECONDS", 0.02)
    monkeypatch.setattr(UriStore, "write", slow)
    with new_run(uri, "x") as run:
        run.write_config("train", {})
    assert len(ages) == 2 and all(ages)


def test_a_writer_that_was_replaced_during_an_outage_writes_no_more(uri, monkeypatch):
    with pytest.raises(RunError, match="taken it over"), new_run(uri, "x") as run:
        UriStore(uri).write_note(heartbeat.HEARTBEAT, b"1.5")
        monkeypatch.setattr(heartbeat, "SILENCE_SECONDS", 0)
        run.write_summary({})
    assert not UriStore(uri).names() and UriStore(uri).read(heartbeat.HEARTBEAT) == b"1.5"


class Killed(BaseException):
    pass


@pytest.mark.parametrize("cut", [0, 5])
@pytest.mark.parametrize("writes", [0, 1])
def test_a_kill_during_an_upload_leaves_the_old_file_or_the_new(uri, monkeypatch, writes, cut):
    def write_then_die(store, name, content):
        dies = next(count) == writes
        write(store, name, content[:cut] if dies else content)
        if dies:
            raise Killed

    with new_run(uri, "x") as run:
        run.write_config("train", {"seed": 1})
    write, count = UriStore._write, itertools.count()
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(UriStore, "_write", write_then_die)
        UriStore(uri).write("config.json", b'{"format": 2, "seed": 2}')
    with reopened_run(uri) as again:
        assert again.config()["seed"] == 1 + writes


def test_an_empty_summary_is_not_a_result(uri, tmp_path):
    UriStore(uri).write_note("trials/a/summary.json", b"")
    DiskStore(tmp_path / "download").write("summary.json", b"")
    assert file_names(uri) == file_names(tmp_path / "download") == []
    assert not RunFolder(tmp_path / "download").finished


def test_a_renamed_result_is_uploaded_before_the_old_one_goes(tmp_path):
    disk, copy = DiskStore(tmp_path / "run"), Recording(tmp_path / "copy")
    Recording.log = []
    disk.write("a/summary.json", b"1")
    (mirror := Mirror(disk.folder, copy)).push()
    (disk.folder / "a").rename(disk.folder / "b")
    mirror.push()
    assert copy.log[1:] == ["b/summary.json", "-a/summary.json"]


def test_no_name_in_storage_leads_out_of_the_folder(tmp_path):
    store = Mock(names=lambda: ["a/../../outside", "inside"], read=lambda name: b"x")
    Mirror(tmp_path / "run", store).pull()
    assert DiskStore(tmp_path).names() == ["run/inside"]


@pytest.mark.parametrize("stop", [InputError, KeyboardInterrupt])
def test_storage_that_never_answers_is_given_up_on_or_interrupted(uri, monkeypatch, request, stop):
    def hang(*_):
        if stop is KeyboardInterrupt:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        over.wait()

    over = threading.Event()
    request.addfinalizer(over.set)
    monkeypatch.setattr(stores, "ANSWER_SECONDS", 0.5 if stop is InputError else 60)
    monkeypatch.setattr(UriStore, "_info", hang)
    with pytest.raises(stop, match="no answer" if stop is InputError else None), new_run(uri, "x"):
        pass
