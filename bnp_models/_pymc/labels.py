"""Labels that are stored in one or two bytes, and read as int64.

The variable keeps its small type, so that every trace is compact, a plain ``pm.sample``'s too.
Tensor operations pass their inputs through ``as_tensor_variable``, and that widens it. So
``z * 64`` and ``z.T @ z`` never see the small type.
"""

from collections.abc import Callable

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.compile.ops import ViewOp
from pytensor.conditional.op import IfElse
from pytensor.graph import Apply, FunctionGraph, Op, node_rewriter
from pytensor.graph.traversal import ancestors
from pytensor.link.numba.dispatch import basic as numba_dispatch
from pytensor.tensor import TensorVariable
from pytensor.tensor.rewriting.basic import register_canonicalize
from pytensor.tensor.subtensor import AdvancedIncSubtensor
from pytensor.xtensor.basic import XTensorFromTensor

from bnp_models._jit import fingerprint
from bnp_models._pymc.pytensor_internals import register_conversion, wrap_nodes
from bnp_models.errors import warn


def label_dtype(n_labels: int) -> str:
    """Return the smallest signed integer type that holds the labels 0 .. n_labels - 1."""
    return np.min_scalar_type(-n_labels).name


class Labels(TensorVariable):
    """A variable that operations read through `Widen`."""


def with_labels(node: Apply) -> Apply:
    """Return a copy of a new node, with `Labels` for its output of whole numbers."""
    outputs = [
        Labels(each.type, None) if each is node.default_output() else each.type()
        for each in node.outputs
    ]
    return Apply(node.op, node.inputs, outputs)


class Widen(Op):
    """A cast to int64 that rewrites cannot move operations across, as they would for ever."""

    __props__ = ()

    def make_node(self, z: TensorVariable) -> Apply:
        return Apply(self, [z], [z.type.clone(dtype="int64")()])

    def perform(self, node: Apply, inputs: list[np.ndarray], outputs: list[list[object]]) -> None:
        outputs[0][0] = inputs[0].astype(np.int64)


@register_conversion(Labels)
def _widened(z: Labels, name: str | None, ndim: int | None, **kwargs: object) -> TensorVariable:
    return pt.as_tensor_variable(Widen()(z), name, ndim, **kwargs)


def _widening(make_node: Callable[..., Apply], *inputs: object) -> Apply:
    return make_node(*(Widen()(each) if isinstance(each, Labels) else each for each in inputs))


def _still_labels(make_node: Callable[..., Apply], x: object) -> Apply:
    return with_labels(make_node(x)) if isinstance(x, Labels) else make_node(x)


# These take their inputs as they are. A view, such as a `pm.Deterministic`, must keep its type.
wrap_nodes(XTensorFromTensor, _widening)
wrap_nodes(IfElse, _widening)
wrap_nodes(ViewOp, _still_labels)


@register_canonicalize
@node_rewriter([Widen])
def _as_cast(graph: FunctionGraph, node: Apply) -> list[TensorVariable] | None:
    """Once a value has replaced the labels, as in a density, a plain cast suits every backend."""
    (z,) = node.inputs
    return None if isinstance(z, Labels) else [z.astype("int64")]


@numba_dispatch.register_funcify_default_op_cache_key(Widen)
def _compile(op: Widen, **kwargs: object) -> tuple[Callable[[np.ndarray], np.ndarray], int]:
    @numba_dispatch.numba_njit
    def widen(z: np.ndarray) -> np.ndarray:
        return z.astype(np.int64)

    return widen, fingerprint(label_dtype)


def check_counts_of_labels(model: pm.Model) -> None:
    """Catch ``pt.bincount(z)``, which copies the labels' type before it reads them."""
    for counts in ancestors(model.basic_RVs + model.potentials + model.deterministics):
        op, inputs = (counts.owner.op, counts.owner.inputs) if counts.owner else (None, [])
        if not isinstance(op, AdvancedIncSubtensor) or op.set_instead_of_inc:
            continue
        index = inputs[-1].owner
        if index and isinstance(index.op, Widen) and counts.dtype in ("int8", "int16"):
            (z,), most = index.inputs, np.iinfo(counts.dtype).max
            message = (
                f"The counts of {z.name!r} are {counts.dtype}, which wraps round above {most}. "
                f"Write pt.bincount({z.name}.astype('int64'))."
            )
            if z.type.shape[0] > most:
                raise ValueError(message)
            warn(message, UserWarning)
