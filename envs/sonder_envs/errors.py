"""The errors that Sonder explains to its user, without a traceback."""

import difflib
import errno
from collections.abc import Iterable

# A full disk, a user's quota, and a limit on one file's size.
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class InputError(ValueError):
    """The user's mistake. The message names the cause, and a command exits with status 2."""


class RunError(RuntimeError):
    """Work that started and could not go on. A command exits with status 1."""


class ShortageError(RunError):
    """Ray lacks the CPUs or GPUs that some work needs, and no node has come that has them."""


class WriteError(OSError, RunError):
    """A file that could not be written. It takes OSError's number, reason and file name."""

    advice = ""

    @property
    def lacks_room(self) -> bool:
        return self.errno in NO_ROOM

    def __str__(self) -> str:
        reason = "the disk is full" if self.errno == errno.ENOSPC else self.strerror
        failure = f"cannot write to {self.filename}: {reason}" if self.filename else reason
        return f"{failure}{self.advice}"


def unknown(what: str, name: str, choices: Iterable[str]) -> InputError:
    """The error for a name that is not among `choices`, with the nearest one that is."""
    names = list(choices)
    nearest = difflib.get_close_matches(name, names, n=1)
    hint = f"did you mean {nearest[0]!r}?" if nearest else f"choose from {', '.join(names)}"
    return InputError(f"unknown {what} {name!r}; {hint}")
