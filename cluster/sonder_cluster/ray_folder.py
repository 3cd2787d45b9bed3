"""Removing the temporary folder of a private Ray, which Ray itself leaves behind."""

import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

# Ray's own marks in a worker's output, such as ":job_id:01000000".
MARK = re.compile(rb"^:(job_id|task_name|actor_name|task_attempt_\w+):.*\n", re.MULTILINE)
MOST_BYTES_KEPT = 2**18


@contextmanager
def removed_afterwards(log_file: Path | None) -> Iterator[Callable[[Path | None], None]]:
    """Yields a function that takes Ray's folder of logs, once Ray has made it.

    It stays after a failure, whose message may name it, and where the user chose its place. What
    the workers printed is kept in `log_file`.
    """
    found: list[Path | None] = []
    try:
        yield found.append
    except Exception:
        found.clear()
        raise
    finally:
        for logs in filter(None, found if "RAY_TMPDIR" not in os.environ else ()):
            with suppress(OSError):
                if log_file:
                    _keep_output(logs, log_file)
            shutil.rmtree(logs.parent, ignore_errors=True)
            # Another Ray may have taken this link over since.
            if not (latest := logs.parent.with_name("session_latest")).exists():
                with suppress(OSError):
                    latest.unlink()


def _keep_output(logs: Path, log_file: Path) -> None:
    with log_file.open("ab") as kept:
        for path in sorted(logs.glob("worker-*")):
            with path.open("rb") as file:
                file.seek(max(0, path.stat().st_size - MOST_BYTES_KEPT))
                if printed := MARK.sub(b"", file.read()).strip():
                    kept.write(b"A worker printed:\n%s\n" % printed)
