"""Stand-ins for a GPU's memory and for its graphs, which are as strict as the real ones."""

from contextlib import contextmanager, nullcontext
from functools import cache, partial
from unittest.mock import Mock

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from sonder_policies.learners.backends.cuda import availability, graphs, network, threads

aten, KIND = torch.ops.aten, "pretend"
COPIES = (aten._to_copy.default, aten.copy_.default)
INDEXING = (aten.index.Tensor, aten.index_put_.default)
# Each makes the host wait for a value, or for a size.
READS = (aten._local_scalar_dense.default, aten.nonzero.default, aten.masked_select.default)


class Graph(TorchDispatchMode):
    """As a CUDA graph does, it repeats the recorded operations on the same memory."""

    recording = None

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        given = [each for each in tree_leaves(arguments) if isinstance(each, torch.Tensor)]
        masks = function in INDEXING and any(
            getattr(i, "dtype", 0) == torch.bool for i in arguments[1]
        )
        assert function not in READS and not masks, "a read by the host"
        result = function(*arguments, **keywords or {})
        used = [*given, *(each for each in tree_leaves(result) if each is not None)]
        places = {each.device.type for each in used if each.dim() or function in COPIES}
        assert len(places) < 2, f"{function} crosses from the host in a graph"
        self.calls.append((function, arguments, keywords or {}, result))
        return result

    @torch.no_grad()
    def replay(self):
        for function, arguments, keywords, result in self.calls:
            again = function(*arguments, **keywords)
            for old, new in zip(tree_leaves(result), tree_leaves(again), strict=True):
                if old is not None and old.data_ptr() != new.data_ptr():
                    old.data.copy_(new)


def use_graphs(patch):
    """Returns the list that will hold every graph made."""
    made = []

    @contextmanager
    def recording(graph, stream):
        made.append(graph)
        Graph.recording = graph
        try:
            with graph:
                yield
        finally:
            Graph.recording = None

    stand_ins = {"Stream": Mock, "current_stream": Mock, "stream": nullcontext}
    for name, value in (stand_ins | {"CUDAGraph": Graph, "graph": recording}).items():
        patch.setattr(torch.cuda, name, value)
    patch.setattr(graphs, "gc", Mock())
    patch.setattr(graphs, "records_graphs", lambda _: True)
    return made


class Far(torch.Tensor):
    """A tensor of another device, whose values are those of `near`."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, near):
        layout = {"strides": near.stride(), "storage_offset": near.storage_offset()}
        far = cls._make_wrapper_subclass(
            cls, near.shape, **layout, dtype=near.dtype, device=f"{KIND}:0"
        )
        far.near = near
        return far

    @classmethod
    def __torch_dispatch__(cls, function, types, arguments=(), keywords=None):
        keywords = dict(keywords or {})
        given = [
            each for each in tree_leaves((arguments, keywords)) if isinstance(each, torch.Tensor)
        ]
        if function not in COPIES:
            strict = (arguments[0], *arguments[2:]) if function in INDEXING else given
            mixed = [each for each in strict if type(each) is torch.Tensor and each.dim()]
            assert not (mixed and any(type(each) is Far for each in given)), (
                f"{function} mixes devices"
            )
        stays = torch.device(keywords.get("device") or KIND).type == KIND
        keywords |= {"device": torch.device("cpu")} if "device" in keywords else {}
        result = function(*_near(arguments), **_near(keywords))
        same = {id(getattr(each, "near", each)): each for each in given}

        def far(tensor):
            return same[id(tensor)] if id(tensor) in same else Far(tensor) if stays else tensor

        return tree_map_only(torch.Tensor, far, result)

    def __repr__(self):
        return f"Far({self.near})"

    def __deepcopy__(self, memo):
        return self.clone()

    def data_ptr(self):
        return self.near.data_ptr()

    def numpy(self, force=False):
        assert force, "NumPy cannot read a device's memory"
        return self.near.numpy().copy()

    def tolist(self):
        return self.near.tolist()


def _near(value):
    return tree_map_only(Far, lambda far: far.near, value)


class _Factories(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        if getattr((keywords or {}).get("device"), "type", None) == KIND:
            return Far.__torch_dispatch__(function, types, arguments, keywords)
        return function(*arguments, **keywords or {})


@cache
def _register():
    torch.utils.backend_registration._setup_privateuseone_for_python_backend(KIND)


def _launch(function, *arguments, **keywords):
    """A kernel takes no tensor of the host's, and a graph records its launch."""

    def near(value):
        if isinstance(value, tuple):
            return getattr(value, "_make", tuple)(map(near, value))
        if isinstance(value, threads.Records):
            return threads.Records(near(value.bytes), value.dtype)
        assert type(value) is not torch.Tensor and not hasattr(value, "__array_interface__")
        return getattr(value, "near", value)

    def call(given):
        with torch.utils._python_dispatch._disable_current_modes():
            function(*given, **keywords)

    call(given := near(arguments))
    if Graph.recording:
        Graph.recording.calls.append((partial(call, given), (), {}, None))


@contextmanager
def pretend_gpu(patch):
    """`cpu-torch` then has memory of its own, graphs, and products in bfloat16."""
    from triton.runtime import interpreter

    _register()
    use_graphs(patch)
    # That mode hands over compound operations whole, which `Far` does not know.
    patch.setattr(torch, "inference_mode", torch.no_grad)
    patch.setattr(availability, "STAND_IN", device := torch.device(KIND, 0))
    patch.setattr(threads, "_in_simulator", partial(_launch, threads._in_simulator))
    run = interpreter.GridExecutor.__call__
    patch.setattr(interpreter.GridExecutor, "__call__", lambda *a, **k: _launch(run, *a, **k))
    _multiply_in_bfloat16(patch, interpreter)
    torch._C._set_only_lift_cpu_tensors(True)
    try:
        with _Factories(), torch.autograd.set_multithreading_enabled(False):
            yield device
    finally:
        torch._C._set_only_lift_cpu_tensors(False)


def _multiply_in_bfloat16(patch, interpreter):
    """The interpreter holds bfloat16 as bits, and would compute with those."""
    import triton.language as tl

    builder, handle = interpreter.InterpreterBuilder, interpreter.TensorHandle
    cast, dot = builder.cast_impl, builder.create_dot

    def wide(value):
        if value.dtype.scalar != tl.bfloat16:
            return value
        return handle((value.data.astype("u4") << 16).view("f4"), tl.float32)

    def convert(self, value, kind):
        if kind.scalar != tl.bfloat16:
            return cast(self, wide(value), kind)
        rounded = torch.tensor(wide(value).data).bfloat16().view(torch.uint16)
        return handle(rounded.numpy(), tl.bfloat16)

    patch.setattr(builder, "cast_impl", convert)
    patch.setattr(
        builder, "create_dot", lambda self, a, b, *rest: dot(self, wide(a), wide(b), *rest)
    )
    patch.setattr(network, "narrow_type", lambda _: torch.bfloat16)
