"""Running many run folders as Ray Tune trials.

A trial on the driver's node works in its folder. A trial elsewhere works in a copy that is
mirrored back as it goes, so nodes need no shared disk, and a retry on any node finds the
checkpoints.
"""

import logging
import os
import tempfile
import threading
import traceback
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any
from unittest.mock import patch

import ray
from ray import tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler

from sonder_cluster.checkpoints import checkpoint_seconds, for_a_trial
from sonder_cluster.files import ERROR
from sonder_cluster.interrupts import deferred_interrupts, stopping_on
from sonder_cluster.mirror import Mirror
from sonder_cluster.node_store import NodeStore, serving_disk
from sonder_cluster.ray_patches import StaysInDirectory, patient_stops
from sonder_cluster.stores import DiskStore, Store
from sonder_cluster.waiting import awaiting
from sonder_envs.errors import NO_ROOM, InputError, RunError, WriteError
from sonder_envs.plugins import load_callable

CRASHES_ALLOWED = 3
PROGRESS_SECONDS = 1.0
# Trials that wait for a core are what makes a cluster grow. This is Tune's own number.
FEWEST_PENDING = 200
MISSING_LOGS_WARNER = "ray.tune.analysis.experiment_analysis"
TUNE_VARIABLES = {
    # The folders hold all that is needed to go on, so Tune's own logs and snapshots are not.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    # The newer output prints a table even when asked to be silent.
    "RAY_AIR_NEW_OUTPUT": "0",
}


def run_folders(
    work: str,
    folders: Sequence[Path],
    *,
    threads: int = 1,
    on_gpu: Collection[Path] = (),
    at_once: int | None = None,
    on_progress: Callable[[float], None] = lambda done: None,
) -> dict[Path, str]:
    """Calls `work(folder, threads, on_progress)` for each folder, on the running Ray.

    `work` is a function's `package.module:name`; it goes on from what its folder holds. Returns
    the folders that failed, with the reasons. `on_progress` counts in folders. Each folder in
    `on_gpu` has a GPU to itself. A full disk stops them all.
    """
    pending = at_once or max(FEWEST_PENDING, int(1.1 * ray.cluster_resources().get("CPU", 0)))
    watcher = _Watcher(on_progress)
    space = {
        "work": work,
        "threads": threads,
        "checkpoint_seconds": checkpoint_seconds(),
        "home": ray.get_runtime_context().get_node_id(),
    }
    with (
        tempfile.TemporaryDirectory(prefix="sonder-tune-") as scratch,
        patch.dict(os.environ, TUNE_VARIABLES, TUNE_MAX_PENDING_TRIALS_PG=str(pending)),
        patch.object(logging.getLogger(MISSING_LOGS_WARNER), "disabled", True),
        awaiting(
            "a trial",
            threads,
            still=lambda: watcher.is_stalled(len(folders)),
            gpus=int(bool(on_gpu)),
            give_up=watcher.gave_up.set,
        ),
        patient_stops(),
        serving_disk() as disk,
        deferred_interrupts() as stop_requested,
    ):
        tune.Tuner(
            tune.with_resources(FolderTrial, _resources),
            param_space=space | {"disk": disk},
            tune_config=tune.TuneConfig(
                num_samples=len(folders),
                search_alg=_EachFolder(folders, on_gpu),
                scheduler=_InOrder(),
                reuse_actors=True,
                max_concurrent_trials=at_once,
                trial_name_creator=lambda trial: Path(trial.config["folder"]).name,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                storage_path=scratch,
                verbose=0,
                callbacks=[watcher],
                stop=_StopOn(stop_requested, watcher.gave_up),
                failure_config=tune.FailureConfig(max_failures=CRASHES_ALLOWED),
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        ).fit()
    if watcher.full_disk:
        raise WriteError(*watcher.full_disk)
    failures = {folder: watcher.failures.get(str(folder.absolute())) for folder in folders}
    return {folder: reason for folder, reason in failures.items() if reason}


def _resources(config: dict[str, Any]) -> tune.PlacementGroupFactory:
    return tune.PlacementGroupFactory([{"CPU": config["threads"], "GPU": config["gpus"]}])


class FolderTrial(StaysInDirectory, tune.Trainable):
    """The work runs in a thread, so that Tune can ask for its progress or stop it."""

    def setup(self, config: dict[str, Any]) -> None:
        self._outcome: dict[str, Any] = {"fraction": 0.0, "failure": ""}
        self._stop_requested = threading.Event()
        self._thread = threading.Thread(target=self._work, args=(config,), daemon=True)
        self._thread.start()

    def step(self) -> dict[str, Any]:
        self._thread.join(PROGRESS_SECONDS)
        return {"done": not self._thread.is_alive()} | self._outcome

    def cleanup(self) -> None:
        self._stop_requested.set()
        self._thread.join()

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        """An actor that is used again saves the seconds that its imports took."""
        self.cleanup()
        self.setup(new_config)
        return True

    def _work(self, config: dict[str, Any]) -> None:
        def on_progress(done: int, total: int) -> None:
            self._outcome["fraction"] = done / total

        folder = Path(config["folder"])
        away = ray.get_runtime_context().get_node_id() != config["home"]
        store: Store = NodeStore(folder, config["disk"]) if away else DiskStore(folder)
        try:
            with ExitStack() as stack:
                stack.enter_context(stopping_on(self._stop_requested))
                stack.enter_context(for_a_trial(config["checkpoint_seconds"]))
                store.delete(ERROR)
                if away:
                    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
                    mirror = Mirror(folder, store)
                    mirror.pull()
                    stack.callback(mirror.push)
                    stack.enter_context(mirror.following())
                load_callable(config["work"])(folder, config["threads"], on_progress)
        except BaseException as error:
            if self._stop_requested.is_set():
                return
            if isinstance(error, OSError) and error.errno in NO_ROOM:
                self._outcome["full_disk"] = error.errno, error.strerror, error.filename
                return
            # The same error would come again, so Tune is left to retry only trials that crash.
            explained = isinstance(error, InputError | RunError)
            self._outcome["failure"] = str(error) if explained else repr(error)
            with suppress(Exception):
                store.write(ERROR, traceback.format_exc().encode())


class _EachFolder(tune.search.Searcher):
    """Tune's grid search copies the whole grid for each trial."""

    def __init__(self, folders: Sequence[Path], on_gpu: Collection[Path]) -> None:
        super().__init__()
        self._folders, self._on_gpu = enumerate(folders), set(on_gpu)

    def suggest(self, trial_id: str) -> dict[str, Any]:
        number, folder = next(self._folders)
        gpus = int(folder in self._on_gpu)
        return {"number": number, "folder": str(folder.absolute()), "gpus": gpus}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        pass

    def save(self, checkpoint_path: str) -> None:
        pass

    def set_search_properties(self, metric: Any, mode: Any, config: dict, **spec: Any) -> bool:
        return True


class _InOrder(FIFOScheduler):
    def choose_trial_to_run(self, tune_controller: Any) -> Trial | None:
        """Tune's own looks through every finished trial, at every step."""
        live = tune_controller.get_live_trials()
        pending = (trial for trial in live if trial.status == Trial.PENDING)
        return min(pending, key=lambda trial: trial.config["number"], default=None)


class _Watcher(tune.Callback):
    def __init__(self, on_progress: Callable[[float], None]) -> None:
        self.failures: dict[str, str] = {}
        self.running: dict[str, float] = {}
        """How far each trial that has started has got."""
        self.gave_up = threading.Event()
        self.full_disk: tuple[Any, ...] = ()
        self._ended, self._on_progress = 0, on_progress

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """Tune pickles its callbacks, and a progress bar cannot be."""
        return tune.Callback, ()

    def is_stalled(self, trials: int) -> bool:
        return not self.running and self._ended < trials

    def on_trial_start(self, iteration: int, trials: list, trial: Trial, **info: Any) -> None:
        self.running[trial.trial_id] = 0.0

    def on_trial_recover(self, iteration: int, trials: list, trial: Trial, **info: Any) -> None:
        self.running.pop(trial.trial_id, None)

    def on_trial_result(
        self, iteration: int, trials: list, trial: Trial, result: dict, **info: Any
    ) -> None:
        self.running[trial.trial_id] = result["fraction"]
        self._on_progress(self._ended + sum(self.running.values()))

    def on_trial_complete(self, iteration: int, trials: list, trial: Trial, **info: Any) -> None:
        if full_disk := trial.last_result.get("full_disk"):
            self.full_disk = self.full_disk or full_disk
            self.gave_up.set()
        self._end(trial, trial.last_result.get("failure", ""))

    def on_trial_error(self, iteration: int, trials: list, trial: Trial, **info: Any) -> None:
        cause = str(trial.get_error()).strip()
        self._end(trial, f"its process died {CRASHES_ALLOWED + 1} times; see {ERROR}")
        with suppress(OSError):
            DiskStore(Path(trial.config["folder"])).write(ERROR, cause.encode())

    def _end(self, trial: Trial, failure: str) -> None:
        self.failures[trial.config["folder"]] = failure
        self.running.pop(trial.trial_id, None)
        self._ended += 1
        self._on_progress(self._ended + sum(self.running.values()))


class _StopOn(tune.Stopper):
    def __init__(self, *events: threading.Event) -> None:
        self._events = events

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """Tune pickles its stopper, and an event cannot be."""
        return tune.stopper.NoopStopper, ()

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        return any(event.is_set() for event in self._events)
