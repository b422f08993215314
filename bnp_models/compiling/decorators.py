"""Numba's options and its cache."""

import contextlib
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from bnp_models.compiling.kernel import Kernel

YES, NO = np.bool_(True), np.bool_(False)  # Numba would compile again for each literal.


def _jit(function: Callable[..., Any], cache: bool = True, **options: Any) -> Any:
    if numba.config.DISABLE_JIT:
        return function
    options |= {"nopython": True, "error_model": "numpy", "nogil": True, "no_cfunc_wrapper": True}
    kernel = Kernel(function, targetoptions=options)
    if cache:
        with contextlib.suppress(RuntimeError):  # No folder is writable, so compile every time.
            kernel.enable_caching()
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
