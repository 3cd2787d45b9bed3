"""Keeping a run's state on disk, so that no fault costs more than the last few seconds."""

import logging
import os
import pickle
import struct
import threading
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sonder_cluster.files import write_atomically
from sonder_cluster.interrupts import deferred_interrupts

# Under 10, so that the step of work in progress still ends within 10 seconds of the last one.
DEFAULT_SECONDS = 8.0
SECONDS_VARIABLE = "SONDER_CHECKPOINT_SECONDS"
SUFFIX = ".checkpoint"
CHECKSUM = struct.Struct("<I")

logger = logging.getLogger(__name__)


class Checkpoints:
    """The last two states of a run. They are pickles, so load only your own."""

    def __init__(self, folder: Path, stop_requested: threading.Event | None = None) -> None:
        self.folder = folder
        self._stop_requested = stop_requested or threading.Event()
        self._interval = float(os.environ.get(SECONDS_VARIABLE, DEFAULT_SECONDS))
        self._saved_at = time.monotonic()

    def load(self) -> Any | None:
        """The newest state that is whole, or None. Damaged ones are reported and removed."""
        paths = self._paths()
        while paths:
            path = paths.pop()
            content = memoryview(path.read_bytes())
            checksum, payload = content[: CHECKSUM.size], content[CHECKSUM.size :]
            if payload and checksum == CHECKSUM.pack(zlib.crc32(payload)):
                return pickle.loads(payload)
            fallback = f"falling back to {paths[-1].name}" if paths else "starting again"
            logger.warning("The checkpoint %s is damaged; %s.", path, fallback)
            path.unlink()
        return None

    def save(self, state: Any) -> None:
        """Older checkpoints go only once this one is whole, so a full disk loses nothing."""
        self._saved_at = time.monotonic()
        self.folder.mkdir(parents=True, exist_ok=True)
        earlier = self._paths()
        number = int(earlier[-1].stem) + 1 if earlier else 1
        payload = pickle.dumps(state, protocol=pickle.HIGHEST_PROTOCOL)
        write_atomically(
            self.folder / f"{number:08d}{SUFFIX}", CHECKSUM.pack(zlib.crc32(payload)) + payload
        )
        for path in earlier[:-1]:
            path.unlink()

    def offer(self, get_state: Callable[[], Any]) -> None:
        """Call it between steps of work. It saves when that is due, and before it stops the run."""
        stopping = self._stop_requested.is_set()
        if stopping or time.monotonic() - self._saved_at >= self._interval:
            self.save(get_state())
        if stopping:
            raise KeyboardInterrupt

    def _paths(self) -> list[Path]:
        return sorted(self.folder.glob(f"[0-9]*{SUFFIX}"))


@contextmanager
def keeping_checkpoints(folder: Path) -> Iterator[Checkpoints]:
    """Within the block, Ctrl-C and SIGTERM wait for the next `offer`."""
    with deferred_interrupts() as stop_requested:
        yield Checkpoints(folder, stop_requested)
