"""Events: named amounts of what happened to an agent."""

import math
from collections import Counter
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from sonder_envs.arrays import Array, library_of
from sonder_envs.errors import InputError

# Two figures stand beside the events: the mean reward of a transition, and that of a plain step.
PER_TRANSITION, STEP = SUMMARIES = ("per_transition", "step")
MOST_EVENTS = 100
_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], 1, bitorder="little")


def amounts_of_bits(bits: Array, count: int = 8) -> Array:
    """[...] -> [..., count], where bit i is event i."""
    if (library := library_of(bits)) is not np:
        shifts = library.arange(count, dtype=bits.dtype, device=bits.device)
        return (bits[..., None] >> shifts & 1).byte()
    octets = bits[..., None] if count <= 8 else bits.astype("<u4")[..., None].view(np.uint8)
    amounts = _BITS.view(np.uint64)[:, 0].take(octets).view(np.uint8)
    return np.ascontiguousarray(amounts[..., :count])


def events_in(info: Any) -> dict[str, float]:
    """`info["events"]` is a name, a list of names, or a dict of amounts by name.

    An environment may use that key for something else, which is then not read.
    """
    given = info.get("events") if isinstance(info, Mapping) else None
    given = [given] if isinstance(given, str) else given
    if isinstance(given, list | tuple | set | frozenset):
        given = Counter(name for name in given if isinstance(name, str))
    amounts = {}
    for name, amount in given.items() if isinstance(given, Mapping) else ():
        if isinstance(name, str) and name not in SUMMARIES and isinstance(amount, Real | np.bool_):
            if not math.isfinite(amount):
                raise InputError(f"the amount of the event {name!r} is {amount}")
            amounts[name] = float(amount)
    return amounts
