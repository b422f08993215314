"""Counts of the clusters, features or tables that labels use, each as one PyTensor operation.

They are recorded at every draw. Written with PyTensor's indexing, they take seconds to compile.
"""

from collections.abc import Callable

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch import basic as numba_dispatch
from pytensor.tensor import TensorVariable

from bnp_models._jit import Kernel, compiled, fingerprint


@compiled
def _count_labels(z: np.ndarray) -> int:
    # A user's initvals may lie outside the slots until the step renumbers them.
    lowest = highest = np.int64(z[0])
    for label in z:
        lowest, highest = min(lowest, np.int64(label)), max(highest, np.int64(label))
    seen, total = np.zeros(highest - lowest + 1, np.int64), 0
    for label in z:
        total += 1 - seen[label - lowest]
        seen[label - lowest] = 1
    return total


@compiled
def _count_columns(z: np.ndarray) -> int:
    seen, total = np.zeros(z.shape[1], np.int64), 0
    for row in range(len(z)):
        for column in range(len(seen)):
            seen[column] |= z[row, column] > 0
    for used in seen:
        total += int(used)
    return total


@compiled
def _count_tables(tables: np.ndarray, z: np.ndarray, n_slots: int) -> np.ndarray:
    seen, counts = np.zeros(len(z), np.int64), np.zeros(n_slots, np.int64)
    for row in range(len(z)):
        if 0 <= tables[row] < len(z) and 0 <= z[row] < n_slots:
            counts[z[row]] += 1 - seen[tables[row]]
            seen[tables[row]] = 1
    return counts


class CountUsed(Op):
    """Count the distinct labels in a vector, or the columns of a matrix that are not all zero."""

    __props__ = ("ndim",)

    def __init__(self, ndim: int) -> None:
        self.ndim, self.gufunc_signature = ndim, "(n)->()" if ndim == 1 else "(n,k)->()"

    @property
    def kernel(self) -> Kernel:
        """The compiled function that counts."""
        return _count_labels if self.ndim == 1 else _count_columns

    def make_node(self, z: TensorVariable) -> Apply:
        return Apply(self, [z], [pt.lscalar()])

    def perform(self, node: Apply, inputs: list[np.ndarray], outputs: list[list[object]]) -> None:
        outputs[0][0] = np.array(self.kernel(inputs[0]))


@numba_dispatch.register_funcify_default_op_cache_key(CountUsed)
def _compile(op: CountUsed, **kwargs: object) -> tuple[Callable[..., np.ndarray], int]:
    kernel = op.kernel

    @numba_dispatch.numba_njit
    def count(z: np.ndarray) -> np.ndarray:
        return np.array(kernel(z))

    return count, fingerprint(_count_labels)  # PyTensor's cache outlives an upgrade of ours.


def count_used(z: TensorVariable) -> TensorVariable:
    """Return, symbolically, the number of clusters or features in `z`."""
    return CountUsed(z.ndim)(z)


class CountServed(Op):
    """Count the tables of a franchise in each slot, from each row's table and slot."""

    __props__ = ("slots",)
    gufunc_signature = "(n),(n)->(k)"

    def __init__(self, slots: int) -> None:
        self.slots = slots

    def make_node(self, tables: TensorVariable, z: TensorVariable) -> Apply:
        return Apply(self, [tables, z], [pt.tensor(dtype="int64", shape=(self.slots,))])

    def perform(self, node: Apply, inputs: list[np.ndarray], outputs: list[list[object]]) -> None:
        outputs[0][0] = _count_tables(*inputs, self.slots)


@numba_dispatch.register_funcify_default_op_cache_key(CountServed)
def _compile_served(op: CountServed, **kwargs: object) -> tuple[Callable[..., np.ndarray], int]:
    slots = np.int64(op.slots)

    @numba_dispatch.numba_njit
    def count(tables: np.ndarray, z: np.ndarray) -> np.ndarray:
        return _count_tables(tables, z, slots)

    return count, fingerprint(_count_tables)
