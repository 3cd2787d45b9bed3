"""A full disk: the file is named, nothing half-written is left, and earlier results stay."""

import errno
import io
import os
import pickle
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest

import sonder
import sonder_envs
from sonder_envs.errors import InputError, WriteError
from sonder_envs.games.recordings import write_recording
from sonder_envs.writing import append, export

TINY = {"rounds": 1024, "worlds": 8, "hidden": 32, "batch": 32, "episodes": 10}
TRIALS = """
import errno, pathlib
from sonder_cluster.startup import ray_session
from sonder_cluster.sweeps import run_folders

def work(folder, threads, on_progress):
    folder.mkdir()
    raise OSError(errno.ENOSPC, "No space left on device", str(folder / "weights"))

if __name__ == "__main__":
    with ray_session("local", cores=1):
        run_folders("trials:work", [pathlib.Path(str(number)) for number in range(10)])
"""


def contents(folder):
    kept = (path for path in folder.rglob("*") if path.name != ".lock")
    return {path: path.is_file() and path.read_bytes() for path in kept}


@pytest.fixture
def full_disk(tmp_path):
    """For a block that must fail after `room` files, name `path`, and change nothing."""

    @contextmanager
    def filling(path, room=0, advice=""):
        def fsync(descriptor):
            if next(files, None) is None:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

        files, before = iter(range(room)), contents(tmp_path)
        message = f"^cannot write to {re.escape(str(path))}.*: the disk is full{advice}$"
        with pytest.MonkeyPatch.context() as patch, pytest.raises(WriteError, match=message):
            patch.setattr(os, "fsync", fsync)
            yield
        assert contents(tmp_path) == before

    return filling


@pytest.fixture(scope="module")
def finished(tmp_path_factory, local_ray):
    out = tmp_path_factory.mktemp("finished")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sonder.workflows.train.Training.write_report", lambda *_: None)
        return sonder.train("assistive-1", "selfish", out=out, progress=False, **TINY).path


@pytest.mark.parametrize("earlier", [False, True])
@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("film.gif", lambda path: sonder.film("assistive-1", path, rounds=2)),
        ("play.csv", lambda path: write_recording(path, "assistive-1", [])),
    ],
)
def test_a_file_is_not_begun_or_moved_aside(full_disk, tmp_path, name, write, earlier):
    if earlier:
        (tmp_path / name).write_text("mine")
    with full_disk(tmp_path / name):
        write(tmp_path / name)


def test_a_report_leaves_none_of_its_exports(full_disk, tmp_path, finished, quick_reports):
    run = shutil.copytree(finished, tmp_path / "run")
    with full_disk(tmp_path / "paper", room=1):
        sonder.report(run, out=tmp_path / "page.html", latex=tmp_path / "paper" / "tables")


@pytest.mark.parametrize("room", [0, 2])
def test_what_cannot_be_resumed_leaves_no_folder(full_disk, tmp_path, room):
    moves = "".join(f"{episode},a,0,1,1,1\n{episode},b,0,0,2,1\n" for episode in range(30))
    header = "episode,agent,state,action,next_state,terminated\n"
    (log := tmp_path / "log.csv").write_text(header + moves)
    with full_disk(tmp_path / "out", room, "; free some space, then try again"):
        sonder.infer(trajectories=log, out=tmp_path / "out")


def test_a_run_that_cannot_begin_keeps_the_folder_that_it_was_given(full_disk, tmp_path):
    (out := tmp_path / "out").mkdir()
    with full_disk(out / "config.json", 0, "; free some space, then try again"):
        sonder.train("assistive-1", "selfish", out=out, **TINY)


def test_an_extension_that_cannot_begin_leaves_the_finished_run(full_disk, tmp_path, finished):
    run = shutil.copytree(finished, tmp_path / "run")
    with full_disk(run / "extension", 1, "; free some space, then try again"):
        sonder.resume(run, rounds=2048)


@pytest.mark.extras
def test_one_trials_full_disk_stops_them_all(tmp_path):
    (tmp_path / "trials.py").write_text(TRIALS)
    done = subprocess.run([sys.executable, "trials.py"], cwd=tmp_path, capture_output=True)
    assert b"/0/weights: the disk is full" in done.stderr
    assert (tmp_path / "0").exists() and not (tmp_path / "9").exists()


def test_an_addition_that_does_not_fit_is_taken_back(tmp_path):
    class Filling(io.FileIO):
        def write(self, content):
            if self.tell() >= 10:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return super().write(content[:2])

    with Filling(tmp_path / "events", "ab") as file:
        append(file, b"a record")
        with pytest.raises(WriteError, match="events: the disk is full"):
            append(file, b"another")
    assert (tmp_path / "events").read_bytes() == b"a record"


def test_a_log_that_cannot_be_begun_leaves_no_file(tmp_path, full_disk):
    with full_disk(tmp_path / "log.csv"):
        sonder_envs.record(sonder_envs.env("assistive-1"), tmp_path / "log.csv")


def test_a_place_that_does_not_exist_is_the_users_mistake(tmp_path):
    with pytest.raises(InputError, match=r"cannot write to .*none/a\.gif: No such file"):
        export(tmp_path / "none" / "a.gif", b"")


def test_the_error_keeps_its_file_on_the_way_from_another_node():
    error = pickle.loads(pickle.dumps(WriteError(errno.EDQUOT, "Disk quota exceeded", "a/b")))
    assert error.lacks_room and str(error) == "cannot write to a/b: Disk quota exceeded"
