"""Loading a user's own function or class, named as `package.module:name`."""

import importlib
import traceback
from collections.abc import Iterable
from typing import Any

from sonder_envs.errors import InputError, unknown


def is_reference(name: str) -> bool:
    """Whether `name` points at a user's code, and not at something built in."""
    return ":" in name


def load_object(reference: str) -> Any:
    """Imports the module, which runs its code, and returns the object."""
    module_name, _, path = reference.strip().partition(":")
    if not all(part.isidentifier() for part in [*module_name.split("."), *path.split(".")]):
        raise InputError(f"{reference!r} is not of the form package.module:name")
    try:
        found = importlib.import_module(module_name)
    except Exception as error:
        missing = error.name if isinstance(error, ModuleNotFoundError) else None
        if missing and f"{module_name}.".startswith(f"{missing}."):
            raise InputError(
                f"{reference}: no module named {missing!r}; install it, or add its folder to "
                "PYTHONPATH"
            ) from None
        raise InputError(
            f"{reference}: importing {module_name} raised {type(error).__name__}: {error}"
        ) from error
    for part in path.split("."):
        if not hasattr(found, part):
            require_module([reference], "another process")
            public = [name for name in dir(found) if not name.startswith("_")]
            raise InputError(f"{reference}: {unknown('name', part, public)}")
        found = getattr(found, part)
    return found


def require_module(references: Iterable[str], reader: str) -> None:
    """Code in a script or a notebook has a name only in the process that runs it."""
    for reference in references:
        if reference.partition(":")[0].strip() == "__main__":
            raise InputError(
                f"{reference} is defined in a script or a notebook, which {reader} cannot import; "
                "move it into a module, and import it from there"
            )


def raised(error: Exception) -> str:
    """What a user's code raised, and where: a command shows no traceback."""
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"raised {type(error).__name__}: {error} ({place.filename}, line {place.lineno})"


def load_callable(reference: str) -> Any:
    found = load_object(reference)
    if not callable(found):
        raise InputError(f"{reference} is a {type(found).__name__}, not a function or a class")
    return found
