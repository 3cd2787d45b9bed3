"""The errors that Sonder explains to its user, without a traceback."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """The user's mistake. The message names the cause, and a command exits with status 2."""


class RunError(RuntimeError):
    """Work that started and could not go on. A command exits with status 1."""


def unknown(what: str, name: str, choices: Iterable[str]) -> InputError:
    """The error for a name that is not among `choices`, with the nearest one that is."""
    names = list(choices)
    nearest = difflib.get_close_matches(name, names, n=1)
    hint = f"did you mean {nearest[0]!r}?" if nearest else f"choose from {', '.join(names)}"
    return InputError(f"unknown {what} {name!r}; {hint}")
