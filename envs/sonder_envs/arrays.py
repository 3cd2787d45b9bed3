"""Types of NumPy data."""

import sys
from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]
Rows = dict[str, Array]
"""A table: arrays by name, which share their leading axes."""


def action_type(actions: int) -> type:
    return np.int8 if actions < 128 else np.int16


def library_of(array: Any) -> Any:
    """NumPy; or torch, for the arrays of a rollout that stays on a GPU."""
    return np if isinstance(array, np.ndarray) else sys.modules["torch"]


def on_host(array: Any) -> Array:
    """A NumPy array as it is, and a copy of a tensor."""
    return array if isinstance(array, np.ndarray) else array.to("cpu", copy=True).numpy()


def float_columns(parts: list[Any]) -> Any:
    """Side by side along their last axis, as float32."""
    if (library := library_of(parts[0])) is np:
        return np.concatenate(parts, -1, dtype=np.float32)
    return library.cat([part.float() for part in parts], -1)
