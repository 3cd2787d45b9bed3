"""The data that a user's function can reach: its closure, its globals and their attributes."""

import gc
import io
import logging
import operator
import site
import sys
import sysconfig
import zlib
from collections import deque
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from sonder_envs.adapters.generators import as_generator

MOST_OBJECTS, MOST_PARTS = 3000, 200
LIBRARIES = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())


class Reachable:
    """A snapshot, nearest objects first. It follows no library's code but `package`'s."""

    def __init__(self, root: Any, package: str) -> None:
        self.generators: list[Any] = []
        self._package, self._objects, self._contents = package, list[Any](), list[int]()
        self._has_iterator = False
        queue, met = deque([root]), set()
        while queue and len(self._objects) < MOST_OBJECTS:
            self._objects.append(thing := queue.popleft())
            if id(thing) not in met:
                met.add(id(thing))
                self._contents.append(len(parts := self._within(thing)))
                # A large table must not crowd out what lies deeper.
                queue.extend(parts[:MOST_PARTS])

    def may_differ_from(self, earlier: "Reachable") -> bool:
        """Random generators aside. An iterator does not show how far it has got."""
        same = _identical(self._objects, earlier._objects) and self._contents == earlier._contents
        return self._has_iterator or not same

    def has_generators_of(self, earlier: "Reachable") -> bool:
        return _identical(self.generators, earlier.generators)

    def _within(self, thing: Any) -> list[Any]:
        if as_generator(thing):
            self.generators.append(thing)
            return []
        if isinstance(thing, np.ndarray):
            self._contents.append(zlib.crc32(thing.tobytes()))
            return []
        if (torch := sys.modules.get("torch")) and isinstance(thing, torch.Tensor):
            self._contents.append(0 if thing.is_inference() else thing._version)
            return []
        if isinstance(thing, ModuleType | CodeType | io.IOBase | logging.Logger):
            return []
        if isinstance(thing, type):
            return [*vars(thing).values(), *thing.__bases__] if self._is_own(thing) else []
        if isinstance(thing, FunctionType):
            held = [thing.__closure__, thing.__defaults__, thing.__kwdefaults__, vars(thing)]
            names = list(_names(thing.__code__)) if self._is_own(thing) else []
            return held + list(_named(thing.__globals__, names, set()))
        self._has_iterator |= isinstance(thing, Iterator)
        return gc.get_referents(thing)

    def _is_own(self, thing: type | FunctionType) -> bool:
        name = str(thing.__module__)
        if name.partition(".")[0] == self._package:
            return True
        file = getattr(sys.modules.get(name), "__file__", None)
        return file is not None and not file.startswith(LIBRARIES)


def _identical(one: list[Any], another: list[Any]) -> bool:
    return len(one) == len(another) and all(map(operator.is_, one, another))


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _named(scope: dict[str, Any], names: list[str], met: set[int]) -> Iterator[Any]:
    """What those names stand for in a module, and in the modules that they name."""
    met.add(id(scope))
    for value in [scope[name] for name in names if name in scope]:
        if not isinstance(value, ModuleType):
            yield value
        elif id(vars(value)) not in met:
            yield from _named(vars(value), names, met)
