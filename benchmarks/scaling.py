"""What Ray, RLlib and checkpoints cost, and how sweeps scale.

python benchmarks/scaling.py start      # start-up, beside a bare ray.init with the same imports
python benchmarks/scaling.py overhead   # the RLlib run, beside the plain loop
python benchmarks/scaling.py memory     # a run of ten times the default length
python benchmarks/scaling.py cores      # 8 seeds on one core, then on all; needs an idle machine
python benchmarks/scaling.py trials     # what Tune adds to each trial
python benchmarks/scaling.py sweep      # 16 trials on one core and on two; needs an idle machine
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import Any
from unittest.mock import patch

import numpy as np
import psutil

import sonder
from sonder_cluster.checkpoints import Checkpoints
from sonder_cluster.driver import run_training
from sonder_cluster.private_ray import private_variables
from sonder_cluster.progress import get_progress, set_progress
from sonder_cluster.rllib import EmoteConfig
from sonder_cluster.startup import ray_session
from sonder_policies.settings import SEAT_ROUNDS
from sonder_policies.threads import use_threads
from sonder_policies.training import train

GAME = "assistive-1"
IMPORTS = "import ray, sonder_cluster.rllib, sonder_cluster.startup\n"
BARE_START = "ray.init(address='local', include_dashboard=False); ray.shutdown()"
OUR_START = f"""
with sonder_cluster.startup.ray_session():
    config = sonder_cluster.rllib.EmoteConfig().emote({GAME!r}, method="analogy", rounds=1)
    config.build_algo().train()
"""


def timed(*command: object, environment: dict[str, str] | None = None) -> float:
    began = time.perf_counter()
    done = subprocess.run([*map(str, command)], env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    return time.perf_counter() - began


def start(repeats: int) -> None:
    with private_variables() as guards:
        # The bare start keeps the guards against outside contact, and nothing that speeds it up.
        bare = os.environ | {
            name: value for name, value in guards.items() if "prestart" not in name
        }
        pairs = [
            (
                timed(sys.executable, "-c", IMPORTS + BARE_START, environment=bare),
                timed(sys.executable, "-c", IMPORTS + OUR_START),
            )
            for _ in range(repeats)
        ]
    theirs, ours = map(median, zip(*pairs, strict=True))
    print(f"imports, ray.init and ray.shutdown: {theirs:.1f} s")
    print(f"imports, Sonder's Ray, the Algorithm's first iteration and the end: {ours:.1f} s")


def overhead(folder: Path, rounds: int, repeats: int) -> None:
    """In the training thread's CPU time, which other work on the machine hardly changes."""
    config = EmoteConfig().emote(GAME, method="analogy", rounds=rounds)
    problem, settings = config.problem, config.training_settings
    assert problem is not None
    use_threads(1)
    plain, whole, saves = [], [], []
    with ray_session(log_file=folder / "ray.log"):
        run_training(problem, settings.model_copy(update={"rounds": 20_000}), folder, threads=1)
        for _ in range(repeats):
            began = time.thread_time()
            train(problem, settings, on_report=lambda rounds, figures: None)
            plain.append(time.thread_time() - began)
            began = time.thread_time()
            run_training(problem, settings, run := Path(tempfile.mkdtemp(dir=folder)), threads=1)
            whole.append(time.thread_time() - began)
        algorithm, checkpoints = config.build_algo(), Checkpoints(run / "checkpoints")
        set_progress(algorithm, checkpoints.load())
        for _ in range(9):
            began = time.process_time()
            checkpoints.save(get_progress(algorithm))
            saves.append(time.process_time() - began)
    size = max((run / "checkpoints").iterdir()).stat().st_size
    print(f"plain loop: {min(plain):.2f} s")
    print(f"RLlib, events and checkpoints: {min(whole):.2f} s ({min(whole) / min(plain) - 1:+.1%})")
    print(f"a checkpoint: {size / 2**20:.0f} MB in {median(saves) * 1000:.0f} ms of CPU time")


def memory(folder: Path, rounds: int) -> None:
    config, sizes = EmoteConfig().emote(GAME, method="analogy", rounds=10 * rounds), {}
    assert config.problem is not None

    def note(done: int) -> None:
        sizes[done // rounds] = psutil.Process().memory_info().rss / 2**20

    run_training(config.problem, config.training_settings, folder, threads=1, on_progress=note)
    print("MB at the end of each tenth:", *(f"{sizes[tenth]:.0f}" for tenth in range(10)))


def cores(folder: Path, rounds: int) -> None:
    """The default method, from its first round to its last checkpoint."""
    seat_rounds = rounds * SEAT_ROUNDS // EmoteConfig().training_settings.rounds
    config = EmoteConfig().emote(GAME, seeds=8, rounds=rounds, seat_rounds=seat_rounds)
    problem, settings, every = config.problem, config.training_settings, os.sched_getaffinity(0)
    count = min(len(every), settings.seeds)

    def clocks() -> tuple[float, float, dict[int, float]]:
        """The wall's, the CPU time of the driver's main thread, and that of each process."""
        each = {}
        for process in psutil.Process(), *psutil.Process().children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                each[process.pid] = sum(process.cpu_times()[:2])
        return time.perf_counter(), time.thread_time(), each

    def run(name: str, **options: Any) -> Any:
        marks = []

        def mark(rounds_done: int) -> None:
            if not marks or rounds_done == settings.total_rounds:
                marks.append(clocks())

        out = Path(tempfile.mkdtemp(dir=folder))
        run_training(problem, settings, out, on_progress=mark, **options)
        (*began, before), (*ended, after) = marks[0], marks[-1]
        wall, serial = np.subtract(ended, began)
        busy = sum(seconds - before.get(pid, 0) for pid, seconds in after.items())
        print(f"{name}: {wall:.1f} s, and {busy:.1f} s of CPU time", flush=True)
        return wall, busy, serial

    train(problem, settings.model_copy(update={"seeds": 1, "rounds": 2048, "seat_rounds": 2048}))
    with ray_session(log_file=folder / "ray.log"):
        os.sched_setaffinity(0, {min(every)})
        alone, work, _ = run("one core", threads=1)
        os.sched_setaffinity(0, every)
        wall, busy, serial = run(f"{count} processes", threads=count, processes=count)
        print(f"  {alone / wall:.2f} times as fast; at most {count * work / busy:.2f} by CPU time")
        print(f"  the driver's main thread, which is serial, has {serial / busy:.1%} of that time")
        wall, _, _ = run(f"{count} threads", threads=count)
        print(f"  {alone / wall:.2f} times as fast")


def write_sweep(folder: Path, trials: int, parameters: str) -> Path:
    text = f'games = ["{GAME}"]\nseeds = {trials}\npopulation = 1\n[parameters]\n{parameters}'
    (folder / "sweep.toml").write_text(text)
    return folder / "sweep.toml"


def trials(folder: Path) -> None:
    """Trials with next to no work in them, through one actor."""
    file = write_sweep(folder, 60, "rounds = 1\nepisodes = 1")
    ends = []
    with patch("sonder_cluster.sweeps._Watcher.on_trial_complete") as complete:
        complete.side_effect = lambda **_: ends.append((time.perf_counter(), time.process_time()))
        sonder.sweep(file, out=folder / "out", cores=1, progress=False)
    wall, driver = ((last - first) / 59 for first, last in zip(ends[0], ends[-1], strict=True))
    print(f"an empty trial: {wall:.2f} s, of which the driver's CPU works {driver * 1000:.0f} ms")


def sweep(folder: Path, rounds: int) -> None:
    file, seconds = write_sweep(folder, 16, f"rounds = {rounds}"), {}
    cores = psutil.Process().cpu_affinity()
    for count in (1, 2):
        # Ray's own processes are held to those cores too.
        psutil.Process().cpu_affinity(cores[:count])
        options = ("--cores", count, "--out", folder / str(count))
        seconds[count] = timed(sys.executable, "-m", "sonder", "sweep", file, *options)
        print(f"{count} core(s): {seconds[count]:.1f} s", flush=True)
    print(f"speed-up: {seconds[1] / seconds[2]:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    names = ["start", "overhead", "memory", "cores", "trials", "sweep"]
    parser.add_argument("measure", choices=names)
    default = EmoteConfig().training_settings.rounds
    parser.add_argument("--rounds", type=int, default=default, help="the length of one run")
    parser.add_argument("--repeats", type=int, default=3, help="for start and overhead")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="sonder-scaling-") as name:
        folder, rounds = Path(name), arguments.rounds
        measures = {
            "start": lambda: start(arguments.repeats),
            "overhead": lambda: overhead(folder, rounds, arguments.repeats),
            "memory": lambda: memory(folder, rounds),
            "cores": lambda: cores(folder, rounds),
            "trials": lambda: trials(folder),
            "sweep": lambda: sweep(folder, rounds),
        }
        measures[arguments.measure]()


if __name__ == "__main__":
    main()
