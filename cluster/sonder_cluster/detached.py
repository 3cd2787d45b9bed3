"""Calls that no signal interrupts, such as Arrow's, in threads that can be given up on."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

Result = TypeVar("Result")

_under_way: set[Future[Any]] = set()


def detach(function: Callable[..., Result], *arguments: Any) -> Future[Result]:
    call: Future[Result] = Future()

    def run() -> None:
        try:
            call.set_result(function(*arguments))
        except BaseException as error:
            call.set_exception(error)

    _under_way.add(call)
    call.add_done_callback(_under_way.discard)
    threading.Thread(target=run, daemon=True).start()
    return call


@contextmanager
def exiting_promptly() -> Iterator[None]:
    """At a usual exit, Arrow waits for every request to S3, even one that was given up on."""
    try:
        yield
    except SystemExit as leaving:
        if _under_way and isinstance(leaving.code, int):
            with suppress(OSError):
                sys.stdout.flush()
            os._exit(leaving.code)
        raise
