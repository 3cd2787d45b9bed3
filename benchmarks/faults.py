"""Injects faults into real `sonder` commands, and checks that each ends as an unbroken run does.

python benchmarks/faults.py                # all of them; Linux only
python benchmarks/faults.py driver node    # or some, by name

driver       SIGKILL at random moments of one run; half of them aim at a checkpoint write
cooperation  SIGKILL, then SIGTERM, of `sonder cooperate`
runner       SIGKILL of one of two env runners
truncated    Ctrl-C, and then the newest checkpoint cut in half
disk         A small file system filled during the run, and then freed
node         A sweep as a job, whose worker node cannot see its folder and is killed
processes    A node of two is killed under `--processes 2`, and the run resumed on the CPU left
runners      The same under `--env-runners 2`, where the run goes on by itself
own          The manual's own parts in two such sweeps: SIGKILL, `resume` as a job, and `report`
jobs         No fault: `train` and `cooperate` as jobs, with env runners and agents on two nodes
together     No fault: two local runs at once, each within the one core that it was given
"""

import argparse
import json
import os
import random
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import psutil
from watching import (
    Failed,
    check,
    checkpoints,
    finish,
    finish_killed,
    is_named,
    outcome,
    speeds,
    start,
    thread_seconds,
    trials,
    wait_for,
)

from sonder_cluster.checkpoints import SECONDS_VARIABLE
from sonder_cluster.loopback import LoopbackCluster, loopback_cluster
from sonder_cluster.startup import kill_with_descendants
from sonder_cluster.stores import JOB_RUNS
from sonder_envs.errors import RunError

ROOT = Path(__file__).parents[1]
JOB = ROOT / "cluster/deploy/job.sh"
SMALL_DISK_MB = 256
# Ray's own processes, and the thread that writes checkpoints, work a little beside the training.
MOST_CORES = 1.25
# Gives a command mounts of its own, and runs the shell line that follows before it.
PRIVATE_MOUNTS = ["unshare", "--map-root-user", "--mount", "sh", "-c"]


def add_worker(cluster: LoopbackCluster, prefix: list[str], tries: int = 3) -> None:
    """Now and then a raylet never registers. That is Ray's start, and not the fault under test."""
    try:
        cluster.add_node(1, prefix=prefix)
    except RunError:
        if tries == 1:
            raise
        add_worker(cluster, prefix, tries - 1)


def node_with_trial(cluster: LoopbackCluster) -> int:
    for index, node in enumerate(cluster.nodes):
        for child in node.children(recursive=True):
            with suppress(psutil.Error):
                if re.match(r"ray::\w*(Trainable|Trial)", "".join(child.cmdline())):
                    check(index > 0, "the trial runs on the head")
                    return index
    raise Failed("no node runs the trial")


class Faults:
    def __init__(self, folder: Path, rounds: int, kills: int, shared_disk: bool) -> None:
        self.folder, self.rounds, self.kills, self.shared_disk = folder, rounds, kills, shared_disk
        options = ("--rounds", rounds, "--seeds", 2, "--set", "episodes=50", "--cores", 1)
        self.measuring = f"seat_rounds={rounds // 10}"
        options += ("--set", self.measuring)
        self.train = ("sonder", "train", "adversarial-1", *options)
        self.cooperate = ("sonder", "cooperate", "unequal", "--seeds", 1500)
        self.unbroken, self._one_reference = cache(self._run_unbroken), threading.Lock()

    def _run_unbroken(self, command: tuple[Any, ...]) -> tuple[Any, Any]:
        run = Path(tempfile.mkdtemp(dir=self.folder))
        finish(start(*command, "--out", run))
        return outcome(run)

    def compare(self, run: Path, command: tuple[Any, ...]) -> None:
        with self._one_reference:
            (summary, curves), (expected, expected_curves) = outcome(run), self.unbroken(command)
        check(summary == expected, "the results differ from an unbroken run's")
        check(curves == expected_curves, "the curves differ from an unbroken run's")

    def driver(self, run: Path) -> str:
        """SIGKILL at random rounds. Every other one waits for a checkpoint to be half written."""
        chance, during_writes = random.Random(0), 0
        moments = sorted(chance.uniform(0.05, 0.7) * self.rounds for _ in range(self.kills))
        eager = os.environ | {SECONDS_VARIABLE: "0"}
        for number, moment in enumerate(moments):
            before = checkpoints(run)
            command = ("sonder", "resume", run) if number else (*self.train, "--out", run)
            # With a checkpoint at every step, each kill uses up little of the run on any machine.
            process = start(*command, environment=eager if number else None)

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
            command = ("sonder", "resume", run) if number else (*self.cooperate, "--out", run)
            process = start(*command)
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
        process = start(*self.train, "--env-runners", 2, "--out", run)
        wait_for(lambda: checkpoints(run), process)
        runners = [p for p in process.children(recursive=True) if "ArrayEnv" in p.cmdline()[0]]
        check(len(runners) == 2, f"found {len(runners)} env runners")
        runners[0].kill()
        finish(process)
        self.compare(run, self.train)
        return "1 of 2 env runners killed"

    def truncated(self, run: Path) -> str:
        process = start(*self.train, "--out", run)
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
            process = start(*self.train, "--out", inside / "run")
            wait_for(lambda: checkpoints(inside), process)
            with suppress(OSError), (inside / "filler").open("wb", buffering=0) as filler:
                for _ in range(SMALL_DISK_MB * 64):
                    with suppress(OSError):
                        filler.write(bytes(2**16))
            check(f"cannot write to {inside}" in finish(process, 1), "the full disk is not named")
            (inside / "filler").unlink()
            finish(start("sonder", "resume", inside / "run"))
            self.compare(inside / "run", self.train)
        finally:
            finish_killed(holder, [holder])
        return "stopped with a message, and resumed"

    @contextmanager
    def _apart(self, hidden: Path) -> Iterator[tuple[LoopbackCluster, Callable[[], None]]]:
        """A head that runs no trials, and a way to add a node that cannot see the head's `hidden`.

        The temporary files of both are in there too.
        """
        blind = [*PRIVATE_MOUNTS, 'mount -t tmpfs none "$0" && exec "$@"', str(hidden)]
        with loopback_cluster() as cluster:
            cluster.variables |= {"TMPDIR": str(hidden), "RAY_health_check_period_ms": "500"}
            cluster.add_node(0, jobs=True)
            yield cluster, partial(add_worker, cluster, [] if self.shared_disk else blind)

    def _write_sweep(self, file: Path, *parameters: str) -> None:
        """The same run as `self.train`."""
        file.parent.mkdir(parents=True, exist_ok=True)
        lines = ['games = ["adversarial-1"]', "seeds = 2", "[parameters]", "episodes = 50"]
        file.write_text("\n".join([*lines, f"rounds = {self.rounds}", self.measuring, *parameters]))

    def node(self, folder: Path) -> str:
        """A sweep through `ray job submit`, whose worker nodes cannot see its folder."""
        self._write_sweep(file := folder / "job/sweep.toml")
        run = folder / "run"
        with self._apart(folder) as (cluster, add_node):
            add_node()
            add_node()
            environment = cluster.variables | {"RAY_API_SERVER_ADDRESS": cluster.jobs_url}
            process = start(JOB, file, run, environment=environment)
            (trial,) = wait_for(lambda: trials(run), process)

            def under_way() -> bool:
                """The first checkpoints may be from before the first point of the curve."""
                later = any(int(path.stem) > 1 for path in checkpoints(trial))
                return later and any(at >= self.rounds / 10 for at, _ in speeds(trial))

            wait_for(under_way, process)
            cluster.kill_node(node_with_trial(cluster))
            check(not (trial / "summary.json").exists(), "the trial ended before the fault")
            first_speed = speeds(trial)[0]
            seconds = refuse_wrong_token(cluster, self.folder)
            finish(process)
        check(speeds(trial)[0] == first_speed, "the trial began again")
        self.compare(trial, self.train)
        return f"the trial went on on another node; a wrong token was refused in {seconds:.1f} s"

    @contextmanager
    def _losing_a_node(self, *command: Any) -> Iterator[tuple[psutil.Popen, LoopbackCluster]]:
        """Of two that have a CPU each. The command's last word is its folder."""
        with loopback_cluster() as cluster:
            cluster.variables["RAY_health_check_period_ms"] = "500"
            cluster.add_node(1)
            add_worker(cluster, [])
            process = start(*command, "--address", cluster.address, environment=cluster.variables)
            wait_for(lambda: checkpoints(command[-1]), process)
            cluster.kill_node(1)
            yield process, cluster

    def processes(self, run: Path) -> str:
        command = (*self.train, "--processes", 2)
        with self._losing_a_node(*command, "--out", run) as (process, cluster):
            output = finish(process, 1)
            check("lost with its node" in output and "memory" not in output, output)
            resume = ("sonder", "resume", run, "--address", cluster.address)
            finish(start(*resume, environment=cluster.variables))
        self.compare(run, command)
        return "2 processes were resumed on 1 CPU"

    def runners(self, run: Path) -> str:
        with self._losing_a_node(*self.train, "--env-runners", 2, "--out", run) as (process, _):
            output = finish(process)
            check("Going on with 0.5 CPUs" in output, output)
        self.compare(run, self.train)
        return "2 env runners went on with 1 CPU"

    def own(self, folder: Path) -> str:
        """The manual's own methods, which reach the second node through `--working-dir` alone."""
        parts = {"imagination": "my_method:PelletShuffle", "weighting": "my_method:DoNoHarm"}
        measure, rule = "my_sharing:smooth_moves", "my_sharing:softmax"
        job, seeds = folder / "job", 500
        self._write_sweep(job / "games.toml", *(f'{key} = "{name}"' for key, name in parts.items()))
        (job / "mazes.toml").write_text(
            f'scenarios = ["doors"]\nmethods = ["{rule}"]\nseeds = {seeds}\n'
            f"population = {seeds}\n"
            f'[parameters]\nsharing.expertness = "{measure}"'
        )
        for page in ("tutorials/own-method.md", "cooperation-service.md"):
            text = (ROOT / "docs" / page).read_text()
            for name, code in re.findall(r"```python\n# (my_\w+\.py)\n(.*?)```", text, re.DOTALL):
                (job / name).write_text(code)
        sharing = ("--sharing", rule, "--expertness", measure)
        trusted = [f"--trust={name}" for name in (*parts.values(), measure, rule)]
        alone = {
            "games": (*self.train, *(f"--{key}={name}" for key, name in parts.items())),
            "mazes": ("sonder", "cooperate", "doors", "--seeds", seeds, "--actors", 0, *sharing),
        }
        with self._apart(folder) as (cluster, add_node):
            add_node()

            def submit(*command: Any) -> psutil.Popen:
                submission = cluster.submission("sonder", *command, working_dir=job)
                return start(*submission, environment=cluster.variables)

            for name in alone:
                kept = Path(cluster.variables["HOME"], JOB_RUNS, "runs", name)
                process = submit("sweep", f"{name}.toml", "--out", f"runs/{name}")
                wait_for(partial(checkpoints, kept), process)
                everything = cluster.nodes[0].children(recursive=True)
                for driver in [each for each in everything if is_named(each, "sonder")]:
                    driver.kill()
                finish(process, 1)
                finish(submit("resume", f"runs/{name}", *trusted))
                shutil.copytree(kept, folder / name)
        paths = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(job)]))
        with_code = ("env", f"PYTHONPATH={paths}")
        for name, command in alone.items():
            finish(start(*with_code, "sonder", "report", folder / name, *trusted))
            page = (folder / name / "runs.html").read_text()
            check("my_" in page, f"the report on {name} does not name the method")
            self.compare(trials(folder / name)[0], (*with_code, *command))
        return "two sweeps on a second node were killed, resumed and reported on"

    def jobs(self, run: Path) -> str:
        """No fault: training and cooperation as jobs on two nodes."""
        with loopback_cluster() as cluster:
            cluster.add_node(1, jobs=True)
            cluster.add_node(1)
            runs = {run / "train": self.train, run / "cooperate": self.cooperate}
            for out, command in runs.items():
                remote = ("--env-runners", 2) if command is self.train else ()
                submission = cluster.submission(*command, *remote, "--out", out)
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
        usual = {name: value for name, value in os.environ.items() if name != SECONDS_VARIABLE}

        def cores_used(out: Path) -> float:
            """While it trains: all threads' CPU time, over that of the busiest.

            That bounds the cores that it would use, however busy the machine is.
            """
            process, times = start(*self.train, "--out", out, environment=usual), []
            for share in (0.2, 0.9):
                rounds = share * self.rounds
                wait_for(lambda: any(at >= rounds for at, _ in speeds(out)), process, 0.1)  # noqa: B023
                times.append(thread_seconds(process))
            finish(process)
            self.compare(out, self.train)
            spent = [seconds - times[0].get(thread, 0) for thread, seconds in times[1].items()]
            return sum(spent) / max(spent)

        with ThreadPoolExecutor(2) as pool:
            most = max(pool.map(cores_used, [run / "a", run / "b"]))
        check(most <= MOST_CORES, f"a run that was given one core used {most:.2f}")
        return f"two private Rays side by side, on at most {most:.2f} cores each"


def refuse_wrong_token(cluster: LoopbackCluster, folder: Path) -> float:
    began, out = time.monotonic(), folder / "refused"
    command = ("sonder", "train", "assistive-1", "--address", cluster.address, "--out", out)
    output = finish(start(*command, environment=cluster.variables | {"RAY_AUTH_TOKEN": "x"}), 2)
    check("refused this machine's token" in output and not out.exists(), output)
    return time.monotonic() - began


def main() -> None:
    names = [
        "driver",
        "cooperation",
        "runner",
        "truncated",
        "disk",
        "node",
        "processes",
        "runners",
        "own",
        "jobs",
        "together",
    ]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("faults", nargs="*", metavar="FAULT", help=", ".join(names))
    parser.add_argument("--rounds", type=int, default=200_000)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument(
        "--shared-disk",
        action="store_true",
        help="for `node` and `own`, where unshare is not allowed",
    )
    parser.add_argument("--at-once", type=int, default=1, help="how many cases run side by side")
    arguments = parser.parse_args()
    if unknown := set(arguments.faults) - set(names):
        parser.error(f"unknown fault {min(unknown)!r}")
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    os.environ[SECONDS_VARIABLE] = "0.25"

    def passes(name: str) -> bool:
        try:
            remark = getattr(faults, name)(faults.folder / name)
        except (Failed, RunError, subprocess.TimeoutExpired) as failure:
            print(f"{name}: FAILED; {failure}", flush=True)
            return False
        print(f"{name}: bit-equal; {remark}", flush=True)
        return True

    with tempfile.TemporaryDirectory(prefix="sonder-faults-") as folder:
        faults = Faults(Path(folder), arguments.rounds, arguments.kills, arguments.shared_disk)
        pool = ThreadPoolExecutor(arguments.at_once)
        try:
            passed = list(pool.map(passes, arguments.faults or names))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            kill_with_descendants(psutil.Process().children())
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
