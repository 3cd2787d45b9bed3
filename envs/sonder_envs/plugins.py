"""Loading a user's own function or class, named as `package.module:name`.

An object without such a name, as a lambda, is held by this process under one that ends in `@` and
a random tag. A run folder stores the name alone, so it never holds code.
"""

import importlib
import os
import pickle
import re
import secrets
import traceback
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from sonder_envs.errors import InputError, unknown

TAG = "@"
IN_FILE = "file:"
"""Before the path of a model that is unpickled wherever it plays, and so counts as code."""
GREEDY = "greedy+"
"""Before a model that is to take its likeliest actions. With a colon it would name a module."""

_held: dict[str, Any] = {}
_sent: dict[str, bytes] = {}


def name_of(thing: Any) -> str:
    """What a run folder stores for a function, an agent or a path."""
    if isinstance(thing, str | os.PathLike):
        return os.fspath(thing)
    named = getattr(thing, "func", thing)
    named = named if hasattr(named, "__qualname__") else type(named)
    reference = f"{named.__module__}:{re.sub(r'<locals>.|[<>]', '', named.__qualname__)}"
    with suppress(InputError):
        if _imported(reference) is thing:
            return reference
    known = (name for name, held in _held.items() if held is thing)
    hold(reference := next(known, f"{reference}{TAG}{secrets.token_hex(6)}"), thing)
    return reference


def names_of(policies: Mapping[Any, Any]) -> dict[str, str]:
    """By agent. An id that is not text, such as 0, is known by its text."""
    return {str(agent): name_of(policy) for agent, policy in policies.items()}


def file_in(reference: str) -> Path | None:
    """The path of the model that it names, if it names one by its file."""
    return Path(reference.removeprefix(IN_FILE)) if reference.startswith(IN_FILE) else None


def hold(reference: str, thing: Any) -> None:
    _held[reference] = thing


def is_held(reference: str) -> bool:
    return reference in _held


def is_unnamed(reference: str) -> bool:
    return re.fullmatch(rf"[\w.]+:[\w.]+{TAG}[0-9a-f]+", reference) is not None


def untagged(reference: str) -> str:
    has_tag = is_unnamed(reference.removeprefix(GREEDY))
    return reference.partition(TAG)[0] if has_tag else reference


def packed(references: Iterable[str], reader: str | None = None) -> dict[str, bytes]:
    """What another process of this run needs, and cannot import. What cannot be sent is left out,
    or refused if it is for a `reader`."""
    import cloudpickle

    found = {}
    for reference in references:
        if reference in _sent:
            found[reference] = _sent[reference]
        elif is_held(reference) or reference.startswith("__main__:"):
            try:
                found[reference] = cloudpickle.dumps(load_object(reference))
            except Exception as error:
                if reader:
                    raise InputError(
                        f"{untagged(reference)} cannot be sent to {reader}: {error}; move it into "
                        "a module, and import it from there"
                    ) from None
    return found


def unpack(given: Mapping[str, bytes]) -> None:
    """In that other process. Each is unpickled when it is first loaded."""
    for reference, content in given.items():
        if _sent.get(reference) != content:
            _sent[reference] = content
            _held.pop(reference, None)


def is_reference(name: str) -> bool:
    """Whether `name` points at a user's code, and not at something built in."""
    return ":" in name


def load_object(reference: str) -> Any:
    """Imports the module, which runs its code, and returns the object."""
    if reference in _sent and reference not in _held:
        hold(reference, pickle.loads(_sent[reference]))
    if reference in _held:
        return _held[reference]
    if is_unnamed(reference):
        raise InputError(f"{untagged(reference)} was an object in another process; give it again")
    return _imported(reference)


def _imported(reference: str) -> Any:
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
