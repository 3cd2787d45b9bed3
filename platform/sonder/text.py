"""Commands that Sonder suggests. Errors use this too, so it imports nothing slow."""

import shlex
from pathlib import Path


def command_line(*words: str | Path) -> str:
    """A command that the user can paste into a shell."""
    return shlex.join(map(str, words))
