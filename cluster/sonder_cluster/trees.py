"""A tree of plain data and arrays as bytes. Reading one builds no other kind of object.

The bytes are the tree's length, the tree in MessagePack, and then its arrays' memory, in order.
safetensors would copy each array twice, and take twice as long.
"""

import math
import re
import struct
from typing import Any

import msgpack
import numpy as np

LENGTH = struct.Struct("<Q")
ARRAY, SCALAR, TUPLE, LARGE_INTEGER = range(4)
DEEPEST_TUPLE = 16


def number_type(name: str) -> np.dtype:
    """An array of objects, or one with fields, could take a file's bytes for addresses."""
    if not re.fullmatch("[<>|]?(b1|[iu][1248]|f[248])", name):
        raise ValueError(f"it holds an array of {name!r:.40}")
    return np.dtype(name)


def encode(tree: Any) -> bytes:
    """Takes dicts, lists, tuples, numbers, text, bytes, None, and NumPy's arrays and scalars."""
    arrays: list[Any] = []

    def pack(node: Any) -> bytes:
        return msgpack.packb(node, default=extension, strict_types=True)

    def extension(node: Any) -> Any:
        if isinstance(node, np.ndarray | np.generic):
            arrays.append(np.ascontiguousarray(node, number_type(node.dtype.str)))
            kind = ARRAY if isinstance(node, np.ndarray) else SCALAR
            return msgpack.ExtType(kind, pack([node.dtype.str, *node.shape]))
        if isinstance(node, tuple):
            return msgpack.ExtType(TUPLE, pack(list(node)))
        if isinstance(node, int):
            return msgpack.ExtType(LARGE_INTEGER, b"%d" % node)
        if isinstance(node, dict):
            return dict(node)
        raise TypeError(f"a checkpoint holds plain data and arrays, not a {type(node).__name__}")

    packed = pack(tree)
    return b"".join([LENGTH.pack(len(packed)), packed, *arrays])


def decode(content: bytes | memoryview) -> Any:
    """Raises ValueError or TypeError for anything that `encode` did not write."""
    position = LENGTH.size + LENGTH.unpack_from(content)[0]

    def next_array(name: str, *shape: int) -> np.ndarray:
        nonlocal position
        flat = np.frombuffer(content, number_type(name), math.prod(shape), position)
        position += flat.nbytes
        return flat.reshape(shape).astype(flat.dtype.newbyteorder("="))

    def unpack(packed: Any, depth: int) -> Any:
        def extension(kind: int, body: bytes) -> Any:
            if kind == LARGE_INTEGER:
                return int(body)
            if kind == TUPLE:
                return tuple(unpack(body, depth + 1))
            array = next_array(*msgpack.unpackb(body))
            return array[()] if kind == SCALAR else array

        # Each level takes 40 kB of the C stack, which would run out before Python's limit does.
        if depth > DEEPEST_TUPLE:
            raise ValueError("its tuples are nested too deeply")
        return msgpack.unpackb(packed, ext_hook=extension, strict_map_key=False)

    return unpack(content[LENGTH.size : position], 0)


def require_like(tree: Any, blank: Any, name: str) -> None:
    """Raises ValueError unless `tree` has the type of `blank`, and as an array its shape too."""

    def kind(node: Any) -> str:
        is_array = isinstance(node, np.ndarray)
        return f"{node.dtype}{list(node.shape)}" if is_array else type(node).__name__

    if kind(tree) != kind(blank):
        raise ValueError(f"{name} is {kind(tree)}, not {kind(blank)}")
