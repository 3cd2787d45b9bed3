"""Reading the checkpoints of format 1, which are pickles, as the trees that are written now.

Nothing that a pickle names is imported or called. A known name gets a stand-in that only records
what it was given, and any other is refused.
"""

import io
import pickle
from collections.abc import Callable
from typing import Any

import lz4.frame
import numpy as np

from sonder_cluster import trees
from sonder_policies.format_1 import agent_state, collector_state


def migrate(payload: bytes) -> Any:
    """Raises ValueError for a pickle that is not a checkpoint of format 1."""
    try:
        old = _unpickle(payload)
        return _training(old) if "learner_group" in old else _cooperation(old)
    except Exception as error:  # A stranger's pickle can fail in any way.
        raise ValueError(str(error) or repr(error)) from None


def _training(old: dict[str, Any]) -> dict[str, Any]:
    learner = old["learner_group"]["learner"]
    model = {
        f"{part}.{name.removeprefix('part.')}": tensor
        for part, tensors in learner["rl_module"].items()
        if not part.startswith("frozen_")
        for name, tensor in tensors.items()
    }
    collectors = old["emote"]["positions"] or [old["env_runner"]["collector"]]
    return {
        "model": model,
        "agent": agent_state(learner, model),
        "collectors": [each and collector_state(each) for each in collectors],
        "reports": old["emote"]["reports"],
    }


def _cooperation(old: dict[str, Any]) -> dict[str, Any]:
    def agent(snapshot: bytes) -> bytes:
        table, memory, kept = _unpickle(lz4.frame.decompress(snapshot))
        state = {"present": (table, memory), "kept": kept}
        return lz4.frame.compress(trees.encode(state))

    return old | {"agents": {number: agent(each) for number, each in old["agents"].items()}}


def _dtype(name: str, *flags: bool, state: tuple[Any, ...]) -> np.dtype:
    return trees.number_type(name).newbyteorder(state[1])


def _array(buffer: bytes, dtype: Any, shape: Any, order: Any, axes: Any = None, **_: Any) -> Any:
    if not isinstance(dtype, np.dtype):
        raise ValueError(f"it holds an array of {dtype!r:.40}")
    flat = np.frombuffer(buffer, dtype).astype(dtype.newbyteorder("="))
    return flat.reshape(shape).transpose(axes) if axes else flat.reshape(shape, order=order)


def _strided_array(*_: Any, state: tuple[Any, ...]) -> Any:
    _, shape, dtype, is_fortran, buffer = state
    return _array(buffer, dtype, shape, "F" if is_fortran else "C")


def _fields(*, state: dict[str, Any]) -> dict[str, Any]:
    return state


# Each takes the arguments of the pickle's call, and the `state` that it then set.
_KNOWN: dict[str, Callable[..., Any]] = {
    "numpy.dtype": _dtype,
    "numpy.ndarray": lambda state: None,
    "numpy._core.numeric._frombuffer": _array,
    "numpy._core.multiarray._reconstruct": _strided_array,
    "numpy._core.multiarray.scalar": lambda dtype, data, state: _array(data, dtype, (), "C")[()],
    "sonder_cluster.rllib.runner.Position": lambda name, collector, state: collector,
    "sonder_cluster.tabular.simulation.Progress": _fields,
    "sonder_cluster.tabular.tally.Tally": _fields,
    "sonder_policies.tabular.agent.Memory": _fields,
    "sonder_policies.tabular.q_learning.Counts": lambda *fields, state: fields,
}


class _StandIn:
    name: str
    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __new__(cls, *arguments: Any) -> "_StandIn":
        made = super().__new__(cls)
        made.arguments = arguments
        return made

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type:
        if (full := f"{module}.{name}") not in _KNOWN:
            raise ValueError(f"it names {full!r:.100}, which no checkpoint of Sonder's does")
        return type("StandIn", (_StandIn,), {"name": full})


def _unpickle(payload: bytes) -> Any:
    built: dict[int, Any] = {}

    def plain(node: Any) -> Any:
        """What a pickle shares is built once, or a small one could take for ever."""
        if not isinstance(node, dict | list | tuple | _StandIn):
            return node
        if id(node) not in built:
            built[id(node)] = build(node)
        return built[id(node)]

    def build(node: Any) -> Any:
        if isinstance(node, _StandIn):
            return _KNOWN[node.name](*plain(node.arguments), state=plain(node.state))
        if isinstance(node, dict):
            return {key: plain(value) for key, value in node.items()}
        return type(node)(map(plain, node))

    return plain(_Unpickler(io.BytesIO(payload)).load())
