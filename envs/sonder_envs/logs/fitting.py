"""Whether a log's observations, masks and actions fit an environment, and their encoding for it."""

import math
from collections.abc import Mapping
from contextlib import closing
from typing import Any

import numpy as np

from sonder_envs.adapters.encoding import MASK, Field, observed
from sonder_envs.adapters.matches import open_match
from sonder_envs.arrays import Array
from sonder_envs.errors import InputError
from sonder_envs.logs.columns import DIGEST, label_or_blank
from sonder_envs.logs.views import array_in, value_in
from sonder_envs.source import EnvSource


class Reader:
    """Each method reads one cell, and its error goes on from the name of the cell's column."""

    def __init__(self, source: EnvSource) -> None:
        self.source, self.actions = source, source.task.actions
        of_game = Field(
            path=["observation"], shape=[source.task.observation.entries], kind="numbers"
        )
        fields = observed(source.fields) or [of_game]
        self.fields = sorted(
            fields,
            key=lambda field: [f"{key:>9}" if isinstance(key, int) else key for key in field.path],
        )
        self.has_masks = _has_masks(source)

    def action(self, cell: Any) -> int:
        """-1 for a blank."""
        if not (label := label_or_blank(cell)):
            return -1
        controls, is_whole = self.source.controls(), label.removeprefix("-").isdecimal()
        given = int(label) if is_whole and len(label) < 9 else None
        if (number := controls.read(given if controls.is_single else value_in(label))) is None:
            those = controls.wanted.removeprefix("an action ").removeprefix("from ")
            raise InputError(f"is {label!r:.40}, and those of {self.source.name} are {those}")
        return number

    def mask(self, cell: Any) -> Array | None:
        if (value := value_in(cell)) is None:
            return None
        if (mask := array_in(value).ravel()).size != self.actions:
            raise InputError(f"has a mask of {mask.size} entries, for {self.actions} actions")
        return mask != 0

    def view(self, cell: Any) -> tuple[Array, Array | None] | None:
        """The observation as the networks take it, and the mask that it holds."""
        if isinstance(cell, str) and cell.strip().startswith(DIGEST):
            raise InputError(
                "is only a digest of what was seen; record the play again, or leave out the "
                "environment"
            )
        if (value := value_in(cell)) is None:
            return None
        whole: dict[Any, Any] = {}
        for field, part in zip(self.fields, self._parts(value), strict=True):
            *above, last = None, *field.path
            branch = whole
            for key in above:
                branch = branch.setdefault(key, {})
            branch[last] = part
        try:
            encoded = self.source.encode(whole[None])
        except InputError as error:
            raise InputError(f"cannot come from {self.source.name}: {error}") from None
        return encoded, self.mask(value.get(MASK)) if isinstance(value, Mapping) else None

    def _parts(self, value: Any) -> list[Array]:
        """One for each field. A flat list gives all their entries, in the order of their keys."""
        sizes = [math.prod(field.shape) for field in self.fields]
        if _is_flat(value):
            if (entries := array_in(value).ravel()).size != sum(sizes):
                wanted = f"one of {self.source.name} has {sum(sizes):,}"
                raise InputError(f"has {entries.size:,} entries, and {wanted}")
            return np.split(entries, np.cumsum(sizes)[:-1])
        return [self._part(value, field) for field in self.fields]

    def _part(self, value: Any, field: Field) -> Array:
        # An array that comes alone may be a dict's only one, beside its mask.
        is_bare = len(self.fields) == 1 and not isinstance(value, Mapping)
        try:
            for key in () if is_bare and field.path[:1] != [0] else field.path:
                value = value[str(key) if isinstance(value, Mapping) else key]
        except (KeyError, IndexError, TypeError):
            raise InputError(f"lacks the {field.label} of {self.source.name}") from None
        array = array_in(value)
        if array.squeeze().shape != tuple(side for side in field.shape if side != 1):
            raise InputError(
                f"has the shape {array.shape}, and the {field.label} of {self.source.name} "
                f"has {tuple(field.shape)}"
            )
        return array


def _is_flat(value: Any) -> bool:
    if isinstance(value, list):
        return all(isinstance(entry, int | float) for entry in value)
    return not isinstance(value, Mapping | tuple | str) and np.ndim(value) < 2


def _has_masks(source: EnvSource) -> bool:
    if (recipe := source.recipe) is None:
        return True
    with closing(recipe.build()) as env:
        arrivals = open_match(env, recipe.generators).reset(0)
    return any(each.mask is not None for each in arrivals)
