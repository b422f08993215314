"""All that we use of PyTensor's insides. ``tests/test_internals.py`` names whatever has moved."""

import functools
import inspect
import warnings
from collections.abc import Callable

import numba
from numba.extending import is_jitted
from pytensor.compile import Function
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import generate_fallback_impl, numba_funcify
from pytensor.tensor import _as_tensor_variable

from bnp_models._jit import Kernel

# Every tensor operation passes its inputs through the function that is registered for their class.
register_conversion = _as_tensor_variable.register
# PyTensor logs any other error of a rewrite, and goes on.
StopsCompiling = AssertionError


def wrap_nodes(op: type[Op], make: Callable[..., Apply]) -> None:
    """Have an operation that skips that function call ``make(its own make_node, *inputs)``."""
    usual = op.make_node

    @functools.wraps(usual)
    def make_node(self: Op, *inputs: object) -> Apply:
        return make(functools.partial(usual, self), *inputs)

    op.make_node = make_node


def runs_in_python(op: type[Op]) -> type[Op]:
    """Have compiled graphs call an operation's `perform`, with no warning that they do."""

    @numba_funcify.register(op)
    def fall_back(op: Op, node: Apply, **kwargs: object) -> Kernel:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            return generate_fallback_impl(op, node)

    return op


def numba_function(function: Function, n_inputs: int) -> Kernel | None:
    """Return a compiled graph as a Numba function of one tuple, if Numba compiles it.

    It must have just `n_inputs` inputs, shared variables included.
    """
    found = getattr(function.vm, "jit_fn", None)
    if found is None or not is_jitted(found) or len(function.maker.fgraph.inputs) != n_inputs:
        return None
    # PyTensor's cached functions take *args already, and a wrapper would compile in every process.
    starred = inspect.getfullargspec(found.py_func).varargs is not None
    return found if starred else numba.njit(lambda given: found(*given))
