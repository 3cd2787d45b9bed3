"""Agents that are objects. Each episode plays a copy, which so has a memory of its own."""

import io
import pickle
import sys
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

from sonder_envs.adapters.generators import as_generator

# Copying more for each episode would slow a run down, and so much is a table and not a memory.
MOST_BYTES = 2**20


def entry_of(agent: Any) -> Any:
    """What is called with an observation: its `act`, unless it is callable itself."""
    if isinstance(agent, type):
        calls = any("__call__" in vars(base) for base in agent.__mro__)
        return agent.__call__ if calls else getattr(agent, "act", None)
    return agent if callable(agent) else getattr(agent, "act", None)


def copier(agent: Any) -> Callable[[], Any] | None:
    """None for an object that cannot be copied, or that is large and has no `reset` to show that
    it remembers. The copies share its code, its networks' weights and its random generators."""
    shared: list[Any] = []
    torch = sys.modules.get("torch")
    kinds = (type, FunctionType, ModuleType, *([torch.nn.Parameter] if torch else []))

    class Packer(pickle.Pickler):
        def persistent_id(self, thing: Any) -> int | None:
            if not (isinstance(thing, kinds) or as_generator(thing)):
                return None
            shared.append(thing)
            return len(shared) - 1

    class Unpacker(pickle.Unpickler):
        def persistent_load(self, index: Any) -> Any:
            return shared[index]

    def copy() -> Any:
        return Unpacker(io.BytesIO(content)).load()

    try:
        Packer(file := io.BytesIO(), 5).dump(agent)
        content = file.getvalue()
        copy()
    except Exception:
        return None
    return copy if len(content) <= MOST_BYTES or hasattr(agent, "reset") else None
