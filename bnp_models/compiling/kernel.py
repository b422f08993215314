"""A Numba function that is optimised once, as part of whatever Python calls.

Numba gives every function a Python wrapper and machine code of its own, and optimises all that it
calls over again. For moves made of many short functions, that doubles the time to compile.
"""

import contextlib
import functools
import os
from collections.abc import Callable
from typing import Any

from numba import config
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher

from bnp_models.compiling.fingerprints import fingerprint


class Kernel(CPUDispatcher):
    """A jitted function. Python gets machine code, and other kernels get a `_Callee`."""

    def enable_caching(self) -> None:
        """Keep the machine code on disk."""
        self._cache = _Cache(self.py_func)

    @functools.cached_property
    def _numba_type_(self) -> Any:
        options = self.targetoptions | {"no_cpython_wrapper": True}
        self._callee = _Callee(self.py_func, targetoptions=options, pipeline_class=_CalleeCompiler)
        return self._callee._numba_type_


class _Cache(FunctionCache):
    def __init__(self, function: Callable[..., object]) -> None:
        super().__init__(function)
        # Numba watches one file only, and would keep stale copies of what a kernel calls.
        # Bounds checking is not part of its cache key either.
        self._cache_file._source_stamp = (fingerprint(function), config.BOUNDSCHECK)

    def save_overload(self, signature: object, result: object) -> None:
        """A full disk costs the cache, and not the run."""
        try:
            super().save_overload(signature, result)
        except OSError:
            with contextlib.suppress(OSError):  # It may now point to an older version's code.
                os.unlink(self._cache_file._index_path)


class _Callee(CPUDispatcher):
    """A function that exists only as LLVM code for its callers to link."""

    def add_overload(self, result: Any) -> None:
        self.overloads[result.signature.args] = result


class _CalleeCompiler(Compiler):
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        context = self.state.targetctx
        self.state.library = _CalleeLibrary(context.codegen(), function.__qualname__)
        self.state.flags.no_compile = True
        result = super().compile_extra(function)
        handle = functools.partial(function)  # Callers look the code up by this object.
        context.insert_user_function(handle, result.fndesc, [result.library])
        return result._replace(entry_point=handle)


class _CalleeLibrary(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True
