"""Numba's options and its cache."""

import functools
import hashlib
import inspect
import sys
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from bnp_models.compiling.kernel import Kernel

YES, NO = np.bool_(True), np.bool_(False)  # Numba would compile again for each literal.


@functools.cache
def _fingerprint(module_name: str) -> str:
    """Hash a module's source with that of every module of ours that it takes a name from."""
    module = sys.modules[module_name]
    homes = {getattr(value, "__module__", None) or "" for value in vars(module).values()}
    ours = sorted(home for home in homes - {module_name} if home.startswith("bnp_models."))
    text = inspect.getsource(module) + "".join(map(_fingerprint, ours))
    return hashlib.sha256(text.encode()).hexdigest()


def _jit(function: Callable[..., Any], cache: bool = True, **options: Any) -> Any:
    options |= {"nopython": True, "error_model": "numpy", "nogil": True, "no_cfunc_wrapper": True}
    kernel = Kernel(function, targetoptions=options)
    if cache:
        try:
            kernel.enable_caching()
        except RuntimeError:  # No folder is writable, so compile in every process.
            return kernel
        # Numba watches one file only, and would keep stale copies of what a kernel calls.
        # Bounds checking is not part of its cache key either.
        stamp = (_fingerprint(function.__module__), numba.config.BOUNDSCHECK)
        kernel._cache._cache_file._source_stamp = stamp
    return kernel


def compiled(function: Callable[..., Any]) -> Any:
    """Compile a function on first use and cache it on disk."""
    return _jit(function, _nrt=True)


def lean(function: Callable[..., Any]) -> Any:
    """Compile a function that neither allocates nor returns arrays.

    Numba then counts no references, which otherwise costs more than a short loop does.
    """
    return _jit(function, _nrt=False)


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a `lean` function into its callers, with fused multiply-adds.

    Numba passes tuples of arrays field by field, so a call can cost more than a short body.
    """
    return _jit(function, _nrt=False, forceinline=True, fastmath={"contract"})


def summing(function: Callable[..., Any]) -> Any:
    """Compile an `inlined` function whose sums may be reordered, which lets them vectorise."""
    return _jit(function, _nrt=False, forceinline=True, fastmath={"reassoc", "contract"})


def closure(function: Callable[..., Any]) -> Any:
    """Compile a nested `lean` function. It is cached as part of its callers, not by itself."""
    return _jit(function, cache=False, _nrt=False)
