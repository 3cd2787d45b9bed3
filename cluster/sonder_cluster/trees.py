"""A tree of plain data and arrays as bytes. Reading one builds no other kind of object.

The bytes are a safetensors file. It has a tensor for each array, and one more for the tree itself,
in MessagePack.
"""

from typing import Any

import msgpack
import numpy as np
import safetensors.numpy

TREE = "tree"
ARRAY, SCALAR, TUPLE, LARGE_INTEGER = range(4)
DEEPEST_TUPLE = 16


def encode(tree: Any) -> bytes:
    """Takes dicts, lists, tuples, numbers, text, bytes, None, and NumPy's arrays and scalars."""
    arrays: dict[str, np.ndarray] = {}

    def pack(node: Any) -> bytes:
        return msgpack.packb(node, default=extension, strict_types=True)

    def extension(node: Any) -> Any:
        if isinstance(node, np.ndarray | np.generic):
            name = str(len(arrays))
            arrays[name] = np.asarray(node, order="C")
            return msgpack.ExtType(ARRAY if isinstance(node, np.ndarray) else SCALAR, name.encode())
        if isinstance(node, tuple):
            return msgpack.ExtType(TUPLE, pack(list(node)))
        if isinstance(node, int):
            return msgpack.ExtType(LARGE_INTEGER, b"%d" % node)
        if isinstance(node, dict):
            return dict(node)
        raise TypeError(f"a checkpoint holds plain data and arrays, not a {type(node).__name__}")

    packed = np.frombuffer(pack(tree), np.uint8)
    return safetensors.numpy.save(arrays | {TREE: packed})


def decode(content: bytes) -> Any:
    """Raises ValueError for anything that `encode` did not write."""

    def unpack(packed: Any, depth: int) -> Any:
        def extension(kind: int, body: bytes) -> Any:
            if kind == LARGE_INTEGER:
                return int(body)
            if kind == TUPLE:
                return tuple(unpack(body, depth + 1))
            array = arrays.pop(body.decode())
            return array[()] if kind == SCALAR else array

        # Each level takes 40 kB of the C stack, which would run out before Python's limit does.
        if depth > DEEPEST_TUPLE:
            raise ValueError("its tuples are nested too deeply")
        return msgpack.unpackb(packed, ext_hook=extension, strict_map_key=False)

    try:
        arrays = safetensors.numpy.load(content)
        return unpack(arrays.pop(TREE).tobytes(), 0)
    except (safetensors.SafetensorError, KeyError, TypeError) as error:
        raise ValueError(repr(error)) from None


def require_like(tree: Any, blank: Any, name: str) -> None:
    """Raises ValueError unless `tree` has the type of `blank`, and as an array its shape too."""

    def kind(node: Any) -> str:
        is_array = isinstance(node, np.ndarray)
        return f"{node.dtype}{list(node.shape)}" if is_array else type(node).__name__

    if kind(tree) != kind(blank):
        raise ValueError(f"{name} is {kind(tree)}, not {kind(blank)}")
