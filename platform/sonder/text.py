"""Commands and values as text. Errors use this too, so it imports nothing slow."""

import json
import shlex
from pathlib import Path
from typing import Any


def command_line(*words: str | Path) -> str:
    """A command that the user can paste into a shell."""
    return shlex.join(map(str, words))


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=str)
