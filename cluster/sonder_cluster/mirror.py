"""Keeping a copy of a run folder in a store, such that a run can go on from the copy."""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

from sonder_cluster.checkpoints import SUFFIX, checkpoint_seconds
from sonder_cluster.files import CONFIG, SUMMARY
from sonder_cluster.stores import DiskStore, Store

PAUSE_SECONDS = 1.5
LEAST_PAUSE_SECONDS = 0.1

logger = logging.getLogger(__name__)


class Mirror:
    def __init__(
        self, folder: Path, store: Store, guard: Callable[[], None] = lambda: None
    ) -> None:
        """`guard` comes before each change to the store, and may raise to prevent it."""
        self._guard, self._pushing = guard, threading.Lock()
        self._disk, self._store = DiskStore(folder), store
        self._sent: dict[str, tuple[int, int]] = {}

    def pull(self) -> None:
        for name in self._store.names():
            # A key in a stranger's bucket may lead out of the folder.
            if not any(part.startswith(".") for part in Path(name).parts) and name[0] != "/":
                self._disk.write(name, self._store.read(name))
                self._sent[name] = _version((self._disk.folder / name).stat())

    def push(self) -> None:
        """Sends what changed. A checkpoint or a summary follows all that was written before it."""
        with self._pushing:
            self._push()

    def _push(self) -> None:
        milestones = sorted(filter(_is_milestone, self._disk.names()), key=_order_of_milestones)
        with ExitStack() as files:
            # Held open, a checkpoint outlasts a slow upload, though the run replaces it meanwhile.
            held = {name: self._open(name, files) for name in milestones if name.endswith(SUFFIX)}
            present = self._disk.names()
            gone = sorted(self._sent.keys() - {*present, *milestones}, key=_order_of_deletions)
            # A summary that went with its folder was moved, and stays until its new copy is whole.
            unfinished = [n for n in gone if n.endswith(SUMMARY) and self._has_folder(n)]
            self._delete(unfinished)
            for name in [*(name for name in present if not _is_milestone(name)), *milestones]:
                with ExitStack() as own:
                    if file := held.get(name) or self._open(name, own):
                        self._send(name, file)
        self._delete([name for name in gone if name in self._sent])

    def _has_folder(self, name: str) -> bool:
        return (self._disk.folder / name).parent.exists()

    def _open(self, name: str, stack: ExitStack) -> BinaryIO | None:
        try:
            return stack.enter_context((self._disk.folder / name).open("rb"))
        except FileNotFoundError:
            return None

    def _send(self, name: str, file: BinaryIO) -> None:
        if (version := _version(os.fstat(file.fileno()))) != self._sent.get(name):
            self._guard()
            self._store.write(name, file.read())
            self._sent[name] = version

    @contextmanager
    def following(self) -> Iterator[None]:
        """Pushes in the background. A last `push` after it is the caller's, who sees its errors."""
        ended = threading.Event()
        usual = max(LEAST_PAUSE_SECONDS, min(PAUSE_SECONDS, checkpoint_seconds()))

        def follow() -> None:
            pause, failing = usual, False
            while not ended.wait(pause):
                began = time.thread_time()
                try:
                    with self._pushing:
                        if not ended.is_set():
                            self._push()
                    failing = False
                except Exception as error:
                    if not failing:
                        logger.warning("Copying the run failed, and will be retried: %s", error)
                    failing = True
                # Looking through a large sweep's folder must not take a core from its trials.
                pause = max(usual, 10 * (time.thread_time() - began))

        threading.Thread(target=follow, daemon=True).start()
        try:
            yield
        finally:
            ended.set()  # The caller's last push waits for one that is under way.

    def _delete(self, names: list[str]) -> None:
        for name in names:
            self._guard()
            self._store.delete(name)
            del self._sent[name]


def _version(status: os.stat_result) -> tuple[int, int]:
    return status.st_mtime_ns, status.st_size


def _is_milestone(name: str) -> bool:
    return name.endswith((SUFFIX, SUMMARY))


def _order_of_deletions(name: str) -> tuple[bool, bool, int]:
    """A folder first stops counting as finished, and then as a run."""
    return not name.endswith(SUMMARY), not name.endswith(CONFIG), name.count("/")


def _order_of_milestones(name: str) -> tuple[bool, int, str]:
    return name.endswith(SUMMARY), -name.count("/"), name
