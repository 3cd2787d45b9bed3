"""Worker processes that hold objects and call their methods.

Each is a new Python: a fork would not survive OpenMP's threads, and `multiprocessing` would run
the user's script again.
"""

import itertools
import os
import pickle
import subprocess
import sys
import weakref
from collections.abc import Callable, Mapping
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from typing import Any

from sonder_envs.errors import InputError, RunError
from sonder_envs.plugins import raised, unpack

START = f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import serve; serve(sys.argv[1])"
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
CLOSING_SECONDS = 5


class Worker:
    """`given` is from `plugins.packed`. The process ends when it is closed, or this one ends."""

    is_supported = os.name == "posix"

    def __init__(self, given: Mapping[str, bytes]) -> None:
        self._connection, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-c", START, str(theirs.fileno()), *map(str, sys.path)],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env={**os.environ, **ONE_THREAD, "PYGAME_HIDE_SUPPORT_PROMPT": "1"},
                # Ctrl-C is for the run, which still has a checkpoint to write.
                start_new_session=True,
            )
        self.orders: list[tuple[Any, ...]] = [(unpack, given)]
        """To go with the next question. An object may be dropped in the midst of another."""
        self._unread = False

    def ask(self, *question: Any) -> Callable[[], Any]:
        """Returns at once, with a function that waits for the answer."""
        if self._unread:
            with suppress(InputError, RunError):
                self._answer()
        orders = [self.orders.pop(0) for _ in range(len(self.orders))]
        with suppress(OSError):  # Waiting for the answer tells of a worker that has died.
            self._connection.send([*orders, (_call, *question)])
        self._unread = True
        return self._answer

    def _answer(self) -> Any:
        self._unread = False
        try:
            answer = self._connection.recv()
        except (EOFError, OSError):
            raise RunError(
                f"a process that steps it ended with status {self._process.wait()}; --cores 1 "
                "keeps it in one process"
            ) from None
        if isinstance(answer, Exception):
            raise answer
        return answer

    def close(self) -> None:
        self._connection.close()
        try:
            self._process.wait(CLOSING_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()


class Remote:
    """An instance of `kind` in a worker, for as long as this object lives."""

    _names = itertools.count()

    def __init__(self, worker: Worker, kind: type, *arguments: Any) -> None:
        self._worker, self._name = worker, next(self._names)
        worker.orders.append((_make, self._name, kind, *arguments))
        weakref.finalize(self, worker.orders.append, (_drop, self._name))

    def ask(self, method: str, *arguments: Any) -> Callable[[], Any]:
        return self._worker.ask(self._name, method, *arguments)


_held: dict[int, Any] = {}


def _make(name: int, kind: type, *arguments: Any) -> None:
    _held[name] = kind(*arguments)


def _drop(name: int) -> None:
    _held.pop(name, None)


def _call(name: int, method: str, *arguments: Any) -> Any:
    return getattr(_held[name], method)(*arguments)


def serve(descriptor: str) -> None:
    with Connection(int(descriptor)) as connection, suppress(EOFError, OSError):
        while True:
            connection.send_bytes(_carry_out(connection.recv_bytes()))


def _carry_out(orders: bytes) -> bytes:
    try:
        return pickle.dumps([function(*given) for function, *given in pickle.loads(orders)][-1], 5)
    except (InputError, RunError) as error:
        return pickle.dumps(RunError(str(error)))
    except Exception as error:
        return pickle.dumps(RunError(f"stepping it in another process {raised(error)}"))
