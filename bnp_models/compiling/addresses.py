"""Call a kernel through the address of its machine code."""

from collections.abc import Callable
from typing import Any

import numba
from numba.core import cgutils
from numba.extending import intrinsic

_INTERPRETED: dict[int, Callable[..., object]] = {}  # By id, when NUMBA_DISABLE_JIT is set.


def address_of(kernel: Any, signature: Any) -> int:
    """Compile `kernel` and return the address of its machine code in this process."""
    if numba.config.DISABLE_JIT:
        _INTERPRETED[id(kernel)] = kernel
        return id(kernel)
    kernel.compile(signature)
    result = kernel.overloads[signature.args]
    return result.library.get_pointer_to_function(result.fndesc.llvm_func_name)


def indirect(signature: Any) -> Any:
    """Make ``call(address, arguments)``, which runs any kernel that has this signature.

    A move that calls the families this way is compiled once for all of them, and a family is
    compiled only when a model uses it.
    """
    if numba.config.DISABLE_JIT:
        return lambda address, arguments: _INTERPRETED[address](*arguments)

    @intrinsic
    def call(typing_context: Any, address: Any, arguments: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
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
