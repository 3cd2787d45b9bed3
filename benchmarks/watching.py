"""Starting commands and watching what they write, for faults.py."""

import json
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from sonder_cluster.startup import kill_with_descendants
from sonder_cluster.tensorboard import read_scalars

PATIENCE_SECONDS = 600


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


def wait_for(condition: Callable[[], Any], process: psutil.Popen, pause: float = 0.05) -> Any:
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


def trials(sweep: Path) -> list[Path]:
    return [config.parent for config in sweep.glob("trials/*/config.json")]


def is_named(process: psutil.Process, name: str) -> bool:
    with suppress(psutil.Error):
        return process.name() == name
    return False


def thread_seconds(process: psutil.Process) -> dict[int, float]:
    """The CPU time of every thread of a process and of its descendants."""
    seconds = {}
    for each in [process, *process.children(recursive=True)]:
        with suppress(psutil.Error):
            seconds |= {t.id: t.user_time + t.system_time for t in each.threads()}
    return seconds


def speeds(run: Path) -> list[tuple[int, float]]:
    return read_scalars(run / "tensorboard").get("speed/rounds_per_second", [])


def outcome(run: Path) -> tuple[Any, Any]:
    """The summary, which has each seed's checksum, and every curve but the speed."""
    curves = {}
    for folder in {file.parent for file in run.glob("**/events.out.*")}:
        for tag, points in read_scalars(folder).items():
            steps = [step for step, _ in points]
            check(steps == sorted(set(steps)), f"the curve {tag} doubles back in {folder}")
            # As text, since the NaN that marks a gap is not equal to itself.
            curves[folder.relative_to(run), tag] = str(steps if "speed/" in tag else points)
    check(curves, f"{run} has no curves")
    return json.loads((run / "summary.json").read_text()), curves


def finish_killed(process: psutil.Popen, descendants: list[psutil.Process]) -> None:
    """After a SIGKILL, two idle agents of Ray's would stay for a minute."""
    kill_with_descendants(descendants)
    process.communicate()
