"""A whole observation, or an action mask, as one cell of a log: JSON, with large arrays packed."""

import base64
import gzip
import io
import json
import re
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from sonder_envs.arrays import Array
from sonder_envs.errors import InputError
from sonder_envs.inputs import parse_json
from sonder_envs.logs.columns import amount_in, label_or_blank

PACKED = "npy.gz:"
MOST_WRITTEN, MOST_UNPACKED_BYTES = 256, 2**26


def cell_of(value: Any) -> str:
    return "" if value is None else json.dumps(_plain(value), separators=(",", ":"))


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(part) for part in value]
    if (array := np.asarray(value)).size <= MOST_WRITTEN:
        return array.tolist()
    np.save(buffer := io.BytesIO(), array, allow_pickle=False)
    return PACKED + base64.b64encode(gzip.compress(buffer.getvalue(), 6, mtime=0)).decode()


def value_in(cell: Any) -> Any:
    """None for a blank. Text that is not JSON may list numbers, as NumPy and Python print them."""
    if not isinstance(cell, str):
        # Parquet gives a nested list as an array of arrays.
        return cell.tolist() if getattr(cell, "dtype", None) == np.dtype(object) else cell
    if not (text := label_or_blank(cell)):
        return None
    try:
        return parse_json(text)
    except ValueError:
        words = re.findall(r"[^\s,()\[\]]+", text) if text[0] in "([" else [text]
    if None in (numbers := [amount_in(word) for word in words]):
        raise InputError(f"is {text!r:.40}, which is neither numbers nor JSON")
    return numbers


def array_in(value: Any) -> Array:
    try:
        array = _unpacked(value) if isinstance(value, str) else np.asarray(value)
    except (ValueError, OSError, EOFError, MemoryError, zlib.error):
        raise InputError("is ragged or damaged") from None
    if array.dtype.kind not in "biuf":
        raise InputError(f"is not an array of numbers: {value!r:.40}")
    if not (finite := np.isfinite(array)).all():
        place = np.argwhere(~finite)[0].tolist()
        raise InputError("holds a NaN or an infinity" + (f" at {place}" if place else ""))
    return array


def _unpacked(text: str) -> Array:
    if not text.startswith(PACKED):
        return np.asarray(text)
    with gzip.open(io.BytesIO(base64.b64decode(text.removeprefix(PACKED)))) as file:
        content = io.BytesIO(file.read(MOST_UNPACKED_BYTES))
    return np.lib.format.read_array(content, allow_pickle=False)
