"""Numba's `njit` with its cache, in about half of the time to compile.

Numba optimizes each function and makes its machine code, and does both again inside each of its
callers, and inside theirs. Here a kernel that another one calls stays as LLVM's plain code, so
that only the kernel that Python calls goes through those steps.
"""

import gc
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numba
from numba.core import codegen, compiler, registry, types

from sonder_envs.writing import writing_to

# This leans on Numba's internals, so any other version compiles in its own way.
_IS_KNOWN = numba.version_info.short == (0, 68) and not numba.config.DISABLE_JIT  # type: ignore[attr-defined]


def jit(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Takes the options of `njit`."""
    options |= {"no_cfunc_wrapper": True}

    def decorate(function: Callable[..., Any]) -> Any:
        if not _IS_KNOWN:
            return numba.njit(cache=True, **options)(function)
        kernel = _Kernel(function, targetoptions={"nopython": True, **options})
        kernel.enable_caching()
        return kernel

    return decorate


class _Kernel(registry.CPUDispatcher):
    def compile(self, sig: Any) -> Any:
        """Numba makes so many objects that Python would search all of torch's several times."""
        collects = gc.isenabled()
        gc.disable()
        try:
            with writing_to(self._cache.cache_path):  # type: ignore[attr-defined]
                return super().compile(sig)
        finally:
            if collects:
                gc.enable()

    @cached_property
    def _callee(self) -> "_Callee":
        options = self.targetoptions | {"no_cpython_wrapper": True}
        return _Callee(self.py_func, targetoptions=options, pipeline_class=_Pipeline)

    @property
    def _numba_type_(self) -> Any:
        """What another kernel sees in its place."""
        return types.Dispatcher(self._callee)


class _Callee(registry.CPUDispatcher):
    def get_call_template(self, args: Any, kws: Any) -> Any:
        """Numba would compile it anew for each constant that it is given."""
        return super().get_call_template(tuple(map(types.unliteral, args)), kws)

    def add_overload(self, cres: Any) -> None:
        """It has no entry point, by which a caller would look it up, so its name stands in."""
        self.targetctx.insert_user_function(cres.fndesc, cres.fndesc, [cres.library])
        self.overloads[tuple(cres.signature.args)] = cres._replace(entry_point=cres.fndesc)


class _Pipeline(compiler.Compiler):
    def compile_extra(self, func: Any) -> Any:
        self.state.flags.no_compile = True
        self.state.library = _PlainCode(self.state.targetctx.codegen(), func.__qualname__)
        return super().compile_extra(func)


class _PlainCode(codegen.JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True
