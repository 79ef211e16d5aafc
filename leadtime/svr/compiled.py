"""Compiler options and low-level helpers for the solver's loops. No other module uses Numba's private API."""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import extending, njit, types
from numba.core import codegen, compiler

_NO_WRAPPERS: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
_OPTIONS: dict[str, Any] = {"nogil": True, "fastmath": True, "error_model": "numpy"}


class _InternalLinkageLibrary(codegen.JITCodeLibrary):
    """Makes an entry point call only its own copies of its helpers.

    Otherwise the process that compiles it calls the helpers as they were first compiled, and one that loads it from
    the cache calls the copies, which were optimized again and round differently: one seed would give two results.
    """

    def _finalize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage == binding.Linkage.linkonce_odr:
                function.linkage = binding.Linkage.internal
        super()._finalize_final_module()


class _EntryPointCompiler(compiler.Compiler):
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _InternalLinkageLibrary(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


# For functions that Python calls.
jit_entry_point: Any = njit(cache=True, pipeline_class=_EntryPointCompiler, **_OPTIONS)
# For functions that only compiled code calls. They need no wrapper, and are cached inside their entry point.
jit_allocating: Any = njit(**_NO_WRAPPERS, **_OPTIONS)
# For those that also allocate no array. Reference counting of their arguments would cost more than a small step.
jit_no_alloc: Any = njit(**{"_nrt": False, **_NO_WRAPPERS, **_OPTIONS})
_intrinsic: Any = extending.intrinsic

# Replaces infinity, which fastmath assumes never occurs.
HUGE = 1e30


def declare_scipy_routine(module: str, name: str, argument_count: int) -> Any:
    """Return the routine `name` of `scipy.linalg.<module>`, for compiled code to call with pointer arguments.

    It is linked by symbol name, since code that contains an address cannot be cached.
    """
    binding.add_symbol(f"leadtime_{name}", extending.get_cython_function_address(f"scipy.linalg.{module}", name))
    return types.ExternalFunction(f"leadtime_{name}", types.void(*[types.voidptr] * argument_count))


@_intrinsic
def bitcast_to_int32(_context: Any, _value: Any) -> Any:
    def generate_code(_target: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], ir.IntType(32))

    return types.int32(types.float32), generate_code


@_intrinsic
def bitcast_to_float32(_context: Any, _bits: Any) -> Any:
    def generate_code(_target: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], ir.FloatType())

    return types.float32(types.int32), generate_code


@jit_no_alloc
def pack_score(score: float, index: int, mask: int) -> np.int32:
    """Return the bits of `score` with `index` in the `mask` bits. Their maximum is an argmax that vectorizes.

    Positive floats sort as their bit patterns do, and negative ones map to negative integers.
    """
    return np.int32((bitcast_to_int32(np.float32(score)) & ~mask) | index)
