"""Keeping Sonder's draws, an environment's and a user's policy's apart from each other."""

import hashlib
import pickle
import random
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np


def hashed(purpose: str, *numbers: int) -> int:
    """53 bits that are unrelated to any stream which an environment could seed with `numbers`."""
    text = f"sonder {purpose} {numbers}".encode()
    return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest()) >> 11


class Generator(NamedTuple):
    """One library's random generator, behind one interface."""

    get: Callable[[], Any]
    set: Callable[[Any], Any]
    seed: Callable[[int], Any]
    """It takes a number below 2**32."""


def as_generator(thing: Any) -> Generator | None:
    if isinstance(thing, random.Random) and not isinstance(thing, random.SystemRandom):
        return Generator(thing.getstate, thing.setstate, thing.seed)
    if isinstance(thing, np.random.RandomState):
        return Generator(partial(thing.get_state, legacy=False), thing.set_state, thing.seed)
    if isinstance(thing, np.random.Generator):
        bits: Any = thing.bit_generator
        put = partial(setattr, bits, "state")
        return Generator(lambda: bits.state, put, lambda seed: put(type(bits)(seed).state))
    if (torch := sys.modules.get("torch")) and isinstance(thing, torch.Generator):
        return Generator(thing.get_state, thing.set_state, thing.manual_seed)
    return None


def global_generators() -> dict[str, Any]:
    """What `random.random()` and its kin draw from. Code that uses torch has imported it."""
    found = {"random": random.random.__self__, "numpy": np.random.random.__self__}  # type: ignore[attr-defined]
    torch = sys.modules.get("torch")
    return found | ({"torch": torch.default_generator} if torch else {})


class Generators:
    """Several generators, which are saved, restored and seeded together."""

    def __init__(self, things: Sequence[Any]) -> None:
        self._each = [each for each in map(as_generator, things) if each]

    def get(self) -> list[Any]:
        return [each.get() for each in self._each]

    def digests(self) -> list[bytes]:
        """Their states, in a form that can be compared."""
        return [pickle.dumps(_plain(state)) for state in self.get()]

    def set(self, states: Sequence[Any]) -> None:
        for each, state in zip(self._each, states, strict=True):
            each.set(state)

    def seed(self, number: int) -> None:
        # Two Mersenne Twisters with one seed may give one stream.
        for index, each in enumerate(self._each):
            each.seed((number + index * 0x9E3779B9) % 2**32)

    @contextmanager
    def borrowed(self) -> Iterator[None]:
        states = self.get()
        try:
            yield
        finally:
            self.set(states)


@contextmanager
def watching_globals() -> Iterator[list[str]]:
    """After the block, the list names the global generators that it drew from or seeded."""
    things, used = global_generators(), list[str]()
    together = Generators(list(things.values()))
    with together.borrowed():
        together.seed(hashed("watching"))
        before = together.digests()
        yield used
        after = together.digests()
        used += [name for name, a, b in zip(things, before, after, strict=True) if a != b]


def _plain(state: Any) -> Any:
    return state.tolist() if hasattr(state, "tolist") else state
