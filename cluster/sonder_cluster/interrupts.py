"""Ctrl-C, SIGTERM and SIGHUP, which all mean "stop in a way that can be resumed"."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from types import FrameType
from typing import Any

# `timeout` and other wrappers send one request twice: to the process, and to its group.
ECHO_SECONDS = 0.5

hung_up = threading.Event()
"""Set by SIGHUP. The terminal may be gone, so that writing to it fails."""

_outer_request: ContextVar[threading.Event | None] = ContextVar("stop request", default=None)


@contextmanager
def stopping_on(event: threading.Event) -> Iterator[None]:
    """For work in a thread, which no signal reaches: setting `event` stands for Ctrl-C."""
    token = _outer_request.set(event)
    try:
        yield
    finally:
        _outer_request.reset(token)


@contextmanager
def sigterm_as_interrupt() -> Iterator[None]:
    """SIGTERM raises KeyboardInterrupt, as does SIGHUP, so that the same clean-up runs for all."""
    hung_up.clear()
    with _handling([signal.SIGTERM], signal.default_int_handler):
        yield


@contextmanager
def deferred_interrupts() -> Iterator[threading.Event]:
    """The first signal only sets the event, for the work to stop at a good place.

    A second raises KeyboardInterrupt at once, and so does leaving the block with the event set.
    """
    requested = _outer_request.get() or threading.Event()
    requested_at = 0.0

    def request_stop(number: int, frame: FrameType | None) -> None:
        nonlocal requested_at
        if not requested_at:
            requested_at = time.monotonic()
            requested.set()
        elif time.monotonic() - requested_at > ECHO_SECONDS:
            raise KeyboardInterrupt

    with _handling([signal.SIGINT, signal.SIGTERM], request_stop):
        yield requested
    if requested.is_set():
        raise KeyboardInterrupt


@contextmanager
def _handling(signals: list[signal.Signals], handler: Callable[..., Any]) -> Iterator[None]:
    """The handler gets the first SIGHUP too, unless `nohup` has had it ignored."""

    def hang_up(number: int, frame: FrameType | None) -> None:
        # The terminal and the shell each send one, and neither means "hurry".
        if not hung_up.is_set():
            hung_up.set()
            handler(number, frame)

    handlers = dict.fromkeys(signals, handler)
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        handlers[signal.SIGHUP] = hang_up
    with ExitStack() as restore:
        # Python delivers signals to the main thread alone.
        if threading.current_thread() is threading.main_thread():
            for number, each in handlers.items():
                previous = signal.signal(number, each)
                restore.callback(signal.signal, number, previous or signal.SIG_DFL)
        yield
