"""Injects faults into real `sonder` commands, and checks that each ends as an unbroken run does.

python benchmarks/faults.py                # all of them; Linux only
python benchmarks/faults.py driver node    # or some, by name
"""

import argparse
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import psutil

from sonder_cluster.checkpoints import SECONDS_VARIABLE
from sonder_cluster.events import read_scalars
from sonder_cluster.loopback import LoopbackCluster, loopback_cluster
from sonder_cluster.startup import kill_with_descendants

JOB = Path(__file__).parents[1] / "cluster/deploy/job.sh"
PATIENCE_SECONDS = 600
SMALL_DISK_MB = 256
# Gives a command mounts of its own, and runs the shell line that follows before it.
PRIVATE_MOUNTS = ["unshare", "--map-root-user", "--mount", "sh", "-c"]


class Failed(Exception):
    pass


def check(condition: Any, complaint: str) -> None:
    if not condition:
        raise Failed(complaint)


def start(*command: Any, environment: dict[str, str] | None = None) -> psutil.Popen:
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return psutil.Popen([*map(str, command)], env=environment, **output)


def finish(process: psutil.Popen, status: int = 0) -> str:
    output, _ = process.communicate(timeout=PATIENCE_SECONDS)
    check(process.returncode == status, f"exit status {process.returncode}:\n{output}")
    return output


def wait_for(condition: Callable[[], Any], process: psutil.Popen, pause: float = 0.02) -> Any:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        with suppress(FileNotFoundError, psutil.Error):
            if found := condition():
                return found
        if process.poll() is not None:
            raise Failed(f"the run ended before the fault:\n{process.stdout.read()}")
        check(time.monotonic() < deadline, "the moment for the fault never came")
        time.sleep(pause)


def checkpoints(run: Path) -> list[Path]:
    return sorted(run.glob("**/checkpoints/*.checkpoint"))


def speeds(run: Path) -> list[tuple[int, float]]:
    return read_scalars(run / "tensorboard").get("speed/rounds_per_second", [])


def outcome(run: Path) -> tuple[Any, Any]:
    """The summary, which has each seed's checksum, and every curve but the speed."""
    curves = {}
    for folder in {file.parent for file in run.glob("**/events.out.*")}:
        for tag, points in read_scalars(folder).items():
            steps = [step for step, _ in points]
            check(steps == sorted(set(steps)), f"the curve {tag} doubles back in {folder}")
            curves[folder.relative_to(run), tag] = steps if tag.startswith("speed/") else points
    check(curves, f"{run} has no curves")
    return json.loads((run / "summary.json").read_text()), curves


class Faults:
    def __init__(self, folder: Path, rounds: int, kills: int, shared_disk: bool) -> None:
        self.folder, self.rounds, self.kills, self.shared_disk = folder, rounds, kills, shared_disk
        options = ("--rounds", rounds, "--seeds", 2, "--set", "episodes=50", "--cores", 1)
        self.train = ("train", "adversarial-1", *options)
        self.cooperate = ("cooperate", "unequal", "--seeds", 1500)
        self.unbroken = cache(self._run_unbroken)

    def _run_unbroken(self, command: tuple[Any, ...]) -> tuple[Any, Any]:
        run = Path(tempfile.mkdtemp(dir=self.folder))
        finish(start("sonder", *command, "--out", run))
        return outcome(run)

    def compare(self, run: Path, command: tuple[Any, ...]) -> None:
        (summary, curves), (expected, expected_curves) = outcome(run), self.unbroken(command)
        check(summary == expected, "the results differ from an unbroken run's")
        check(curves == expected_curves, "the curves differ from an unbroken run's")

    def driver(self, run: Path) -> str:
        """SIGKILL at random rounds. Every other one waits for a checkpoint to be half written."""
        chance, during_writes = random.Random(0), 0
        moments = sorted(chance.uniform(0.05, 0.7) * self.rounds for _ in range(self.kills))
        for number, moment in enumerate(moments):
            before = checkpoints(run)
            process = start("sonder", *(("resume", run) if number else (*self.train, "--out", run)))

            def reached(moment: float = moment, before: list[Path] = before) -> bool:
                return checkpoints(run) != before and any(at >= moment for at, _ in speeds(run))

            def writing() -> bool:
                return any((run / "checkpoints").glob(".*.partial"))

            wait_for(reached, process)
            if number % 2:
                time.sleep(chance.uniform(0, 0.1))
            else:
                wait_for(writing, process, pause=0.0005)
            descendants = process.children(recursive=True)
            process.kill()
            finish_killed(process, descendants)
            during_writes += writing()
        finish(start("sonder", "resume", run))
        self.compare(run, self.train)
        return f"{self.kills} kills, {during_writes} during a checkpoint write"

    def cooperation(self, run: Path) -> str:
        """SIGKILL, and then SIGTERM, of a cooperative run."""
        for number, ending in enumerate([signal.SIGKILL, signal.SIGTERM]):
            before = checkpoints(run)
            command = ("resume", run) if number else (*self.cooperate, "--out", run)
            process = start("sonder", *command)
            wait_for(lambda before=before: checkpoints(run) != before, process)  # type: ignore[misc]
            descendants = process.children(recursive=True)
            process.send_signal(ending)
            if ending == signal.SIGKILL:
                finish_killed(process, descendants)
        check(f"sonder resume {run}" in finish(process, 130), "no resume command was printed")
        finish(start("sonder", "resume", run))
        self.compare(run, self.cooperate)
        return "SIGKILL, then SIGTERM"

    def runner(self, run: Path) -> str:
        process = start("sonder", *self.train, "--env-runners", 2, "--out", run)
        wait_for(lambda: checkpoints(run), process)
        runners = [p for p in process.children(recursive=True) if "ArrayEnv" in p.cmdline()[0]]
        check(len(runners) == 2, f"found {len(runners)} env runners")
        runners[0].kill()
        finish(process)
        self.compare(run, self.train)
        return "1 of 2 env runners killed"

    def truncated(self, run: Path) -> str:
        process = start("sonder", *self.train, "--out", run)
        wait_for(lambda: len(checkpoints(run)) > 1, process)
        process.send_signal(signal.SIGINT)
        check(f"sonder resume {run}" in finish(process, 130), "no resume command was printed")
        older, newest = checkpoints(run)
        os.truncate(newest, newest.stat().st_size // 2)
        output = finish(start("sonder", "resume", run))
        check(f"falling back to {older.name}" in output, f"no word of the fallback:\n{output}")
        self.compare(run, self.train)
        return "fell back, and said so"

    def disk(self, run: Path) -> str:
        """Fills a small file system of its own, which only `holder` has mounted."""
        run.mkdir()
        mount = f'mount -t tmpfs -o size={SMALL_DISK_MB}m none "$0" && echo && exec sleep infinity'
        holder = start(*PRIVATE_MOUNTS, mount, run)
        try:
            check(holder.stdout.readline() == "\n", "cannot mount a small file system")
            inside = Path(f"/proc/{holder.pid}/root{run}")
            process = start("sonder", *self.train, "--out", inside / "run")
            wait_for(lambda: checkpoints(inside), process)
            with suppress(OSError), (inside / "filler").open("wb", buffering=0) as filler:
                for _ in range(SMALL_DISK_MB * 64):
                    with suppress(OSError):
                        filler.write(bytes(2**16))
            check("the disk is full" in finish(process, 1), "no word of the full disk")
            (inside / "filler").unlink()
            finish(start("sonder", "resume", inside / "run"))
            self.compare(inside / "run", self.train)
        finally:
            finish_killed(holder, [holder])
        return "stopped with a message, and resumed"

    def node(self, run: Path) -> str:
        """A sweep through `ray job submit`, whose worker nodes cannot see its folder."""
        run.mkdir()
        (job := self.folder / "job").mkdir()
        (job / "sweep.toml").write_text(
            f'games = ["adversarial-1"]\nseeds = 2\n[parameters]\nrounds = {self.rounds}\n'
            "episodes = 50"
        )
        blind = [*PRIVATE_MOUNTS, 'mount -t tmpfs none "$0" && exec "$@"', str(run)]
        blind = [] if self.shared_disk else blind
        with loopback_cluster() as cluster:
            cluster.add_node(0, jobs=True)
            cluster.add_node(1, prefix=blind)
            environment = cluster.variables | {"RAY_API_SERVER_ADDRESS": cluster.jobs_url}
            process = start(JOB, job / "sweep.toml", run, environment=environment)
            wait_for(lambda: checkpoints(run), process)
            cluster.kill_node(1)
            (trial,) = run.glob("trials/*")
            check(not (trial / "summary.json").exists(), "the trial ended before the fault")
            first_speed = speeds(trial)[0]
            cluster.add_node(1, prefix=blind)
            finish(process)
            seconds = refuse_wrong_token(cluster, self.folder)
        check(speeds(trial)[0] == first_speed, "the trial began again")
        self.compare(trial, self.train)
        return f"the trial went on on another node; a wrong token was refused in {seconds:.1f} s"

    def jobs(self, run: Path) -> str:
        """No fault: training and cooperation as jobs on two nodes."""
        with loopback_cluster() as cluster:
            cluster.add_node(1, jobs=True)
            cluster.add_node(1)
            runs = {run / "train": self.train, run / "cooperate": self.cooperate}
            for out, command in runs.items():
                remote = ("--env-runners", 2) if command is self.train else ()
                submission = cluster.submission("sonder", *command, *remote, "--out", out)
                finish(start(*submission, environment=cluster.variables))
            listing = ("ray", "list", "actors", "--format", "json", "--address", cluster.jobs_url)
            actors = json.loads(finish(start(*listing, environment=cluster.variables)))
        for name in ("ArrayEnvRunner", "AgentActor"):
            nodes = {actor["node_id"] for actor in actors if actor["class_name"] == name}
            check(len(nodes) == 2, f"{name}s ran on {len(nodes)} nodes")
        for out, command in runs.items():
            self.compare(out, command)
        return "env runners, and agents, on two nodes"

    def together(self, run: Path) -> str:
        """No fault: two local runs at once, each given one core."""
        processes = [start("sonder", *self.train, "--out", run / name) for name in "ab"]
        for name, process in zip("ab", processes, strict=True):
            finish(process)
            self.compare(run / name, self.train)
        return "two private Rays side by side"


def finish_killed(process: psutil.Popen, descendants: list[psutil.Process]) -> None:
    """After a SIGKILL, two idle agents of Ray's would stay for a minute."""
    kill_with_descendants(descendants)
    process.communicate()


def refuse_wrong_token(cluster: LoopbackCluster, folder: Path) -> float:
    began, out = time.monotonic(), folder / "refused"
    command = ("sonder", "train", "assistive-1", "--address", cluster.address, "--out", out)
    output = finish(start(*command, environment=cluster.variables | {"RAY_AUTH_TOKEN": "x"}), 2)
    check("refused this machine's token" in output and not out.exists(), output)
    return time.monotonic() - began


def main() -> None:
    names = ["driver", "cooperation", "runner", "truncated", "disk", "node", "jobs", "together"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("faults", nargs="*", metavar="FAULT", help=", ".join(names))
    parser.add_argument("--rounds", type=int, default=200_000)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument(
        "--shared-disk", action="store_true", help="for `node`, where unshare is not allowed"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.faults) - set(names):
        parser.error(f"unknown fault {min(unknown)!r}")
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    os.environ[SECONDS_VARIABLE] = "0.25"
    failures = 0
    with tempfile.TemporaryDirectory(prefix="sonder-faults-") as folder:
        faults = Faults(Path(folder), arguments.rounds, arguments.kills, arguments.shared_disk)
        for name in arguments.faults or names:
            try:
                print(f"{name}: bit-equal; {getattr(faults, name)(Path(folder, name))}", flush=True)
            except Failed as failure:
                failures += 1
                print(f"{name}: FAILED; {failure}", flush=True)
            finally:
                kill_with_descendants(psutil.Process().children())
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
