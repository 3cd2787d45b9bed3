"""Types of NumPy data."""

from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]
Rows = dict[str, Array]
"""A table: arrays by name, which share their leading axes."""


def action_type(actions: int) -> type:
    return np.int8 if actions < 128 else np.int16
