"""Makes the runs in format-1/. Run it with Sonder 0.1.0, and with this folder on PYTHONPATH."""

import itertools
import os
import shutil
import sys
import tarfile
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import sonder
from sonder_cluster.checkpoints import Checkpoints
from sonder_cluster.startup import ray_session

SMALL = {"rounds": 1024, "worlds": 8, "hidden": 32, "batch": 32, "replay": 256, "episodes": 10}
SMALL |= {"search_every": 512, "target_every": 256, "progress": False}
LANES = {"learner": "me", "others": {"you": "lanes:onward"}}


def interrupted(step, start, *arguments, **options):
    steps = itertools.count(1)

    def offer(checkpoints, get_state):
        if next(steps) == step:
            checkpoints.save(get_state())
            raise KeyboardInterrupt

    with patch.object(Checkpoints, "offer", offer), suppress(KeyboardInterrupt):
        start(*arguments, **options)


def anonymous(entry):
    return entry.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def main(target):
    with ray_session("local", cores=2):
        sonder.train("assistive-1", out="finished", **SMALL)
        interrupted(5, sonder.train, "assistive-1", out="interrupted", **SMALL)
        interrupted(5, sonder.train, "lanes:Lanes", "sympathy", out="outside", **LANES, **SMALL)
        interrupted(
            5, sonder.train, "assistive-1", "selfish", out="runners", env_runners=2, **SMALL
        )
        interrupted(4, sonder.cooperate, "equal", out="cooperation", seeds=2, actors=0)
        unbroken = sonder.cooperate("equal", out="unbroken", seeds=2, actors=0)
    shutil.copy(unbroken.path / "summary.json", "cooperation/unbroken.json")
    shutil.rmtree(unbroken.path)
    for run in Path().iterdir():
        for name in ("ray.log", ".lock", "report.html"):
            (run / name).unlink(missing_ok=True)
        with tarfile.open(target / f"{run.name}.tar.xz", "w:xz") as archive:
            archive.add(run, filter=anonymous)


if __name__ == "__main__":
    target = Path(sys.argv[1]).absolute()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        main(target)
