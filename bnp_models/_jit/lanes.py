"""Arithmetic on `WIDTH` numbers at once, which stay in the processor's vector registers.

Numba vectorises a loop over arrays, but each such loop reads and writes memory. With lanes, a long
sum over the same few rows does not. With ``NUMBA_DISABLE_JIT`` they are NumPy vectors.
"""

from collections.abc import Callable

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.extending import intrinsic, models, register_model

WIDTH = 32  # Enough independent sums to hide the latency of an addition.

type Generate = Callable[[ir.IRBuilder, list[ir.Value]], ir.Value]

_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)


class _LanesType(types.Type):
    pass


_LANES, _POINTER = _LanesType("Lanes"), _VECTOR.as_pointer()
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _spread(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    if value.type == _VECTOR:
        return value
    first = builder.insert_element(_VECTOR(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))


def _on_line(signature: object, line: types.Array, act: Generate) -> tuple | None:
    """Type a call whose first two arguments are a contiguous vector and a place in it."""

    def generate(context: object, builder: ir.IRBuilder, _: object, values: list) -> ir.Value:
        data = context.make_array(line)(context, builder, values[0]).data  # type: ignore[attr-defined]
        return act(
            builder, [builder.bitcast(builder.gep(data, [values[1]]), _POINTER), *values[2:]]
        )

    usable = (line.dtype, line.ndim, line.layout) == (types.float64, 1, "C")
    return (signature, generate) if usable else None


def _load(_: object, line: types.Array, start: types.Integer) -> tuple | None:
    return _on_line(_LANES(line, types.int64), line, lambda b, given: b.load(given[0], align=8))


def _store(_: object, line: types.Array, start: types.Integer, lanes: _LanesType) -> tuple | None:
    def act(builder: ir.IRBuilder, given: list[ir.Value]) -> ir.Value:
        builder.store(given[1], given[0], align=8)
        return given[1]

    return _on_line(_LANES(line, types.int64, _LANES), line, act)


def _multiply_add(_: object, a: types.Type, b: types.Type, c: types.Type) -> tuple:
    def generate(context: object, builder: ir.IRBuilder, _: object, values: list) -> ir.Value:
        a, b, c = (_spread(builder, value) for value in values)
        return builder.fadd(builder.fmul(a, b, flags=["contract"]), c, flags=["contract"])

    return _LANES(*(each if each == _LANES else types.float64 for each in (a, b, c))), generate


def load(line: np.ndarray, start: int) -> np.ndarray:
    """Read `WIDTH` numbers. Nothing checks that they exist."""
    return line[start : start + WIDTH].copy()


def store(line: np.ndarray, start: int, lanes: np.ndarray) -> None:
    """Write `WIDTH` numbers. Nothing checks that there is room."""
    line[start : start + WIDTH] = lanes


def multiply_add(a: np.ndarray | float, b: np.ndarray | float, c: np.ndarray | float) -> np.ndarray:
    """Return a * b + c. A number stands for the same value in every lane."""
    return np.broadcast_to(a * b + c, WIDTH)


if not config.DISABLE_JIT:
    load, store, multiply_add = map(intrinsic, (_load, _store, _multiply_add))
