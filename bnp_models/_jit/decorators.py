"""Numba's options."""

import contextlib
from collections.abc import Callable, Iterator
from typing import cast

import numba
import numpy as np
from numba.extending import register_jitable

from bnp_models._jit.numba_internals import NOTICE, Kernel

YES, NO = np.bool_(True), np.bool_(False)  # Numba would compile again for each literal.


def _jit(function: Callable[..., object], cache: bool = True, **options: object) -> Kernel:
    if numba.config.DISABLE_JIT:
        return cast(Kernel, function)
    options |= {"nopython": True, "error_model": "numpy", "nogil": True, "no_cfunc_wrapper": True}
    kernel = Kernel(function, targetoptions=options)
    if cache:
        with contextlib.suppress(OSError):  # It was typed at a prompt, so it has no file to hash.
            kernel.enable_caching()
    return kernel


def compiled(function: Callable[..., object]) -> Kernel:
    """Compile a function on first use and keep it in the store."""
    return _jit(function, _nrt=True)


def lean(function: Callable[..., object]) -> Kernel:
    """Compile a function that neither allocates nor returns arrays.

    Numba then counts no references, which otherwise costs more than a short loop does.
    """
    return _jit(function, _nrt=False)


def inlined(function: Callable[..., object]) -> Kernel:
    """Compile a `lean` function into its callers, with fused multiply-adds.

    Numba passes tuples of arrays field by field, so a call can cost more than a short body.
    """
    return _jit(function, _nrt=False, forceinline=True, fastmath={"contract"})


def summing(function: Callable[..., object]) -> Kernel:
    """Compile an `inlined` function whose sums may be reordered, which lets them vectorise."""
    return _jit(function, _nrt=False, forceinline=True, fastmath={"reassoc", "contract"})


def closure(function: Callable[..., object], allocates: bool = False) -> Kernel:
    """Compile a nested function. It is stored as part of its callers, not by itself."""
    return _jit(function, cache=False, _nrt=allocates)


def formula[F: Callable[..., object]](function: F) -> F:
    """Let kernels call a line of arithmetic that Python also applies to arrays and tensors."""
    return register_jitable(error_model="numpy", forceinline=True, _nrt=False)(function)


@contextlib.contextmanager
def telling_of_compiling(quiet: bool = False, what: str = "the sampler") -> Iterator[None]:
    """Log one line if a kernel has to be compiled meanwhile, so that it is not taken for a hang."""
    text = f"Compiling {what}. It takes up to a minute, once for each kind of model."
    token = NOTICE.set("" if quiet else text)
    try:
        yield
    finally:
        NOTICE.reset(token)
