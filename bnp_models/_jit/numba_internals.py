"""All that we use of Numba's insides. ``tests/test_internals.py`` names whatever has moved.

`indirect` calls a kernel through its address. The public way, ``numba.types.FunctionType``, cannot
be stored in an array, so every mix of families would compile the moves again.
"""

import functools
import logging
import pickle
from collections.abc import Callable
from contextvars import ContextVar

import numpy as np
from llvmlite.binding import parse_assembly
from llvmlite.ir import IRBuilder, Value
from numba import config, typeof, types
from numba.core import cgutils
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.cpu import CPUContext
from numba.core.registry import CPUDispatcher
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from numba.core.sigutils import normalize_signature
from numba.core.typing import Signature
from numba.extending import intrinsic

from bnp_models._jit import store
from bnp_models._jit.fingerprints import fingerprint
from bnp_models._jit.llvm_internals import CalleeCompiler, KernelCompiler

RNG = typeof(np.random.default_rng(0))
_INTERPRETED: dict[int, "Kernel"] = {}  # By id, when NUMBA_DISABLE_JIT is set.
NOTICE = ContextVar("notice", default="")  # To be logged if a kernel is not in the store.


def give_notice() -> None:
    """Log the notice that is due, once."""
    if notice := NOTICE.get():
        NOTICE.set("")
        logging.getLogger("pymc").info(notice)


class Kernel(CPUDispatcher):
    """A jitted function. Python gets machine code, and other kernels get a `_Callee`."""

    def __init__(self, *given: object, **options: object) -> None:
        """Take Numba's own arguments, with which a kernel is also unpickled."""
        super().__init__(*given, pipeline_class=KernelCompiler, **options)

    def typeof_pyval(self, value: object) -> types.Type:
        """Numba looks a generator's type up afresh at every call, which outlasts a short move."""
        return RNG if type(value) is np.random.Generator else super().typeof_pyval(value)

    def enable_caching(self) -> None:
        """Keep the machine code in the store."""
        self._cache = _Cache(self.py_func)

    def awaits_storing(self, types: tuple) -> bool:
        """Tell whether it has no code for these types, and another process could store some."""
        if types in self.overloads or not isinstance(self._cache, _Cache):
            return False
        return store.read(*self._cache.key(types, self.targetctx)) is None

    @functools.cached_property
    def _numba_type_(self) -> types.Type:
        options = self.targetoptions | {"no_cpython_wrapper": True}
        self._callee = _Callee(self.py_func, targetoptions=options, pipeline_class=CalleeCompiler)
        return self._callee._numba_type_


class _Cache(NullCache):
    """What a dispatcher asks of a cache, answered from the store."""

    def __init__(self, function: Callable[..., object]) -> None:
        # Read now: a file that is edited later no longer holds the code that was imported.
        place = function.__module__, function.__qualname__, function.__code__.co_firstlineno
        self.source = repr((*place, fingerprint(function)))

    def key(self, signature: object, context: CPUContext) -> tuple[str, store.Target]:
        arguments = normalize_signature(signature)[0]
        return f"{self.source}{list(map(str, arguments))}", context.codegen().magic_tuple()

    def load_overload(self, signature: object, context: CPUContext) -> CompileResult | None:
        if (code := store.read(*self.key(signature, context))) is None:
            give_notice()
            return None
        rtsys.initialize(context)  # Numba would first import all that it can compile.
        symbols, parts = pickle.loads(code)
        context.codegen()._engine._defined_symbols |= symbols
        return CompileResult._rebuild(context, *parts)

    def save_overload(self, signature: object, result: CompileResult) -> None:
        if result.library.has_dynamic_globals:  # Addresses mean nothing in another process.
            return
        (name, kind, (machine_code, _)), *rest = result._reduce()
        # No other code links a kernel, so its LLVM code would only be read for these names.
        module, nothing = result.library._final_module, parse_assembly("").as_bitcode()
        named = (*module.functions, *module.global_variables)
        symbols = {each.name for each in named if not each.is_declaration}
        code = dumps((symbols, ((name, kind, (machine_code, nothing)), *rest)))
        store.write(*self.key(signature, result.target_context), code)


class _Callee(CPUDispatcher):
    """A function that exists only as LLVM code for its callers to link."""

    def add_overload(self, result: CompileResult) -> None:
        self.overloads[result.signature.args] = result


def address_of(kernel: Kernel, signature: Signature) -> int:
    """Compile `kernel` and return the address of its machine code in this process."""
    if config.DISABLE_JIT:
        _INTERPRETED[id(kernel)] = kernel
        return id(kernel)
    if signature.args not in kernel.overloads:
        kernel.compile(signature)
    return _address(kernel, signature)


@functools.cache  # This also keeps the kernel alive, which its address alone would not.
def _address(kernel: Kernel, signature: Signature) -> int:
    result = kernel.overloads[signature.args]
    return result.library.get_pointer_to_function(result.fndesc.llvm_func_name)


def indirect(signature: Signature) -> Callable[..., float]:
    """Make ``call(address, arguments)``, which runs any kernel that has this signature.

    A move that calls the families this way is compiled once for all of them, and a family is
    compiled only when a model uses it.
    """
    if config.DISABLE_JIT:
        return lambda address, arguments: _INTERPRETED[address](*arguments)

    @intrinsic
    def call(typing_context: object, address: types.Type, arguments: types.BaseTuple) -> tuple:
        def generate(context: CPUContext, builder: IRBuilder, _: Signature, values: list) -> Value:
            convention, returns = context.call_conv, signature.return_type
            pointer = convention.get_function_type(returns, signature.args).as_pointer()
            given = zip(
                cgutils.unpack_tuple(builder, values[1]), arguments, signature.args, strict=True
            )
            status, result = convention.call_function(
                builder,
                builder.inttoptr(values[0], pointer),
                returns,
                signature.args,
                [context.cast(builder, *argument) for argument in given],
            )
            with cgutils.if_unlikely(builder, status.is_error):
                convention.return_status_propagate(builder, status)
            return result

        return signature.return_type(address, arguments), generate

    return call
