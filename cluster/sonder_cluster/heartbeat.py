"""One writer at a time in storage, which has no locks: the writer keeps leaving the time there."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from sonder_cluster.stores import UriStore
from sonder_envs.errors import InputError

HEARTBEAT = ".writer"
BEAT_SECONDS = 3.0
SILENCE_SECONDS = 30


class Heartbeat:
    def __init__(self, store: UriStore, uri: str) -> None:
        self._store, self._uri = store, uri
        self._own: set[bytes] = set()
        self._taken_over = False

    @contextmanager
    def beating(self) -> Iterator[None]:
        """Refuses storage that is in use. It beats in its own thread, so no upload delays it."""
        if (note := self._store.read_note(HEARTBEAT)) and _age(*note) < SILENCE_SECONDS:
            raise InputError(
                f"{self._uri} is in use by another run; if that was killed, try again in "
                f"{SILENCE_SECONDS} seconds"
            )
        self._beat()
        ended = threading.Event()
        thread = threading.Thread(target=self._keep_beating, args=(ended,), daemon=True)
        thread.start()
        try:
            yield
        finally:
            ended.set()
            # Storage that has just failed is not waited for again; the claim lapses by itself.
            thread.join(BEAT_SECONDS)
            if not self._taken_over:
                with suppress(OSError):
                    self._store.delete_note(HEARTBEAT, BEAT_SECONDS)

    def require_alive(self) -> None:
        """After a long outage or a suspended machine, another writer may have been admitted."""
        if time.time() - self._beaten_at > SILENCE_SECONDS / 2:
            self._check()
        if self._taken_over:
            raise OSError("another run has taken it over")

    def _keep_beating(self, ended: threading.Event) -> None:
        while not ended.wait(BEAT_SECONDS) and not self._taken_over:
            with suppress(OSError):
                self._check()
                if not (self._taken_over or ended.is_set()):
                    self._beat()

    def _check(self) -> None:
        note = self._store.read_note(HEARTBEAT)
        self._taken_over |= note is None or note[0] not in self._own | {b""}

    def _beat(self) -> None:
        now = time.time()
        self._own.add(content := str(now).encode())
        self._store.write_note(HEARTBEAT, content)
        self._beaten_at = now


def _age(content: bytes, modified: float) -> float:
    """Some storage empties a file while it is being written."""
    with suppress(ValueError):
        modified = float(content)
    return abs(time.time() - modified)
