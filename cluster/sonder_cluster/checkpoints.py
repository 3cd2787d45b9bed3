"""Keeping a run's state on disk, so that no fault costs more than the last few seconds."""

import logging
import os
import struct
import threading
import time
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from sonder_cluster import format_1, trees
from sonder_cluster.interrupts import deferred_interrupts
from sonder_envs.errors import InputError, RunError
from sonder_envs.resources import WITHOUT_TORCH, require_memory
from sonder_envs.writing import write_atomically

# Under 10, so that the step of work in progress still ends within 10 seconds of the last one.
DEFAULT_SECONDS = 8.0
# A large population's state takes seconds to save, so its checkpoints come less often.
MOST_SHARE = 0.045
SECONDS_VARIABLE = "SONDER_CHECKPOINT_SECONDS"
SUFFIX = ".checkpoint"
# A file is MAGIC, a tree, and the checksum of both. One of format 1 is a pickle and its checksum.
MAGIC = b"SONDER 2"
# A finished run's has this in place of MAGIC, then the tree's length, and the tree compressed.
PACKED = b"SONDER Z"
# Higher levels take several times as long, and gain under a tenth on a replay of grids.
PACKING_LEVEL, PIECE = 4, 2**22
CHECKSUM = struct.Struct("<I")

logger = logging.getLogger(__name__)
_trial_seconds: ContextVar[float | None] = ContextVar("a trial's interval", default=None)


def checkpoint_seconds() -> float:
    if (seconds := _trial_seconds.get()) is not None:
        return seconds
    try:
        return float(os.environ.get(SECONDS_VARIABLE, DEFAULT_SECONDS))
    except ValueError as error:
        raise InputError(f"{SECONDS_VARIABLE}: {error}") from None


@contextmanager
def for_a_trial(seconds: float) -> Iterator[None]:
    """A trial keeps its driver's interval, and has no use for a checkpoint once it is done."""
    token = _trial_seconds.set(seconds)
    try:
        yield
    finally:
        _trial_seconds.reset(token)


class Checkpoints:
    """The last two states of a run, each a tree of plain data and arrays."""

    def __init__(self, folder: Path, stop_requested: threading.Event | None = None) -> None:
        self.folder = folder
        self._stop_requested = stop_requested or threading.Event()
        self._interval = checkpoint_seconds()
        self._saved_at, self._cost = time.monotonic(), 0.0
        self._writer = ThreadPoolExecutor(1)
        self._writing: Future[float] | None = None

    def load(self) -> Any | None:
        """The newest state that is whole, or None. Damaged ones are reported and removed."""
        paths = self._paths()
        while paths:
            path = paths.pop()
            content = memoryview(path.read_bytes())
            payload, checksum = content[: -CHECKSUM.size], content[-CHECKSUM.size :]
            if payload and checksum == CHECKSUM.pack(zlib.crc32(payload)):
                with refusing_misfits(path):
                    return _decode(payload)
            fallback = f"falling back to {paths[-1].name}" if paths else "starting again"
            logger.warning("The checkpoint %s is damaged; %s.", path, fallback)
            path.unlink()
        return None

    def restore(self, set_state: Callable[[Any], None]) -> None:
        """Passes it the newest state, if there is one. It may fail in any way on a stranger's."""
        if (state := self.load()) is not None:
            with refusing_misfits(self._paths()[-1]):
                set_state(state)

    def save(self, state: Any) -> None:
        """Returns once it is on disk."""
        self._begin_saving(lambda: state)
        self.wait()

    def save_last(self, get_state: Callable[[], Any], threads: int = 1) -> None:
        """The state from which a finished run can be extended. It alone is kept, compressed."""
        if _trial_seconds.get() is None:
            self.wait()
            tree = trees.encode(get_state())
            packed = trees.LENGTH.pack(len(tree)) + _compressed(tree, threads)
            self._write(packed, PACKED, spares=0)

    def offer(self, get_state: Callable[[], Any]) -> None:
        """Call it between steps of work. It saves when that is due, and before it stops the run.

        The file is written while the work goes on, and a later call raises a failure to write it.
        """
        if self._stop_requested.is_set():
            self.save(get_state())
            raise KeyboardInterrupt
        if self._writing and self._writing.done():
            self.wait()
        # Whoever asks for a shorter interval gets it, whatever that costs.
        affordable = self._cost / MOST_SHARE if self._interval >= DEFAULT_SECONDS else 0
        if time.monotonic() - self._saved_at >= max(self._interval, affordable):
            self._begin_saving(get_state)

    def wait(self) -> None:
        writing, self._writing = self._writing, None
        if writing:
            self._cost += writing.result()

    def _begin_saving(self, get_state: Callable[[], Any]) -> None:
        self.wait()
        self._saved_at, began = time.monotonic(), time.thread_time()
        content = trees.encode(get_state())
        self._cost = time.thread_time() - began
        self._writing = self._writer.submit(self._write, content)

    def _write(self, content: bytes, magic: bytes = MAGIC, spares: int = 1) -> float:
        """Returns the processor time that it took.

        Older checkpoints go only once this one is whole, so a full disk loses nothing.
        """
        began = time.thread_time()
        self.folder.mkdir(parents=True, exist_ok=True)
        earlier = self._paths()
        number = int(earlier[-1].stem) + 1 if earlier else 1
        checksum = CHECKSUM.pack(zlib.crc32(content, zlib.crc32(magic)))
        write_atomically(self.folder / f"{number:08d}{SUFFIX}", magic, content, checksum)
        for path in earlier[::-1][spares:]:
            path.unlink()
        return time.thread_time() - began

    def _paths(self) -> list[Path]:
        return checkpoint_files(self.folder)


def _compressed(content: bytes, threads: int) -> bytes:
    """One zlib stream, whose pieces are compressed apart, as pigz does."""

    def piece(start: int) -> bytes:
        packer = zlib.compressobj(PACKING_LEVEL, wbits=-zlib.MAX_WBITS)
        packed = packer.compress(memoryview(content)[start : start + PIECE])
        is_last = start + PIECE >= len(content)
        return packed + packer.flush(zlib.Z_FINISH if is_last else zlib.Z_SYNC_FLUSH)

    header = zlib.compress(b"", PACKING_LEVEL)[:2]
    with ThreadPoolExecutor(threads) as pool:
        pieces = pool.map(piece, range(0, len(content), PIECE))
        return b"".join([header, *pieces, zlib.adler32(content).to_bytes(4, "big")])


def _decode(payload: memoryview) -> Any:
    magic, content = payload[: len(MAGIC)], payload[len(MAGIC) :]
    if magic == PACKED:
        (size,) = trees.LENGTH.unpack_from(content)
        require_memory(2 * size, WITHOUT_TORCH, subject="the checkpoint")
        # A limit of 0 would mean none.
        return trees.decode(
            zlib.decompressobj().decompress(content[trees.LENGTH.size :], size or 1)
        )
    return trees.decode(content) if magic == MAGIC else format_1.migrate(bytes(payload))


def checkpoint_files(folder: Path) -> list[Path]:
    """The oldest first."""
    return sorted(folder.glob("[0-9]" * 8 + SUFFIX))


@contextmanager
def refusing_misfits(source: Path | str) -> Iterator[None]:
    try:
        yield
    except (InputError, RunError, MemoryError, OSError):
        raise
    except Exception as error:
        cause = error if isinstance(error, ValueError) else repr(error)
        raise InputError(f"{source} does not fit this run: {cause}") from error


@contextmanager
def keeping_checkpoints(folder: Path) -> Iterator[Checkpoints]:
    """Within the block, Ctrl-C, SIGTERM and SIGHUP wait for the next `offer`."""
    with deferred_interrupts() as stop_requested:
        checkpoints = Checkpoints(folder, stop_requested)
        try:
            yield checkpoints
        finally:
            checkpoints.wait()
