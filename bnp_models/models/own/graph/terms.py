"""A model's log density as arrays of terms, whose elements all add up to it."""

from collections.abc import Callable, Iterable

import numpy as np
import pymc as pm
import pytensor.scalar as ps
import pytensor.tensor as pt
from pymc.logprob.utils import CheckParameterValue
from pytensor.compile.builders import OpFromGraph
from pytensor.graph import Op
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor import TensorVariable
from pytensor.tensor.basic import MakeVector, ScalarFromTensor
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.math import All, Sum

from bnp_models._pymc.graph import summed_out


def log_densities(
    model: pm.Model, ignored: Iterable[TensorVariable] = ()
) -> dict[TensorVariable, TensorVariable]:
    """Return the log density of each variable and potential, in terms of the value variables."""
    absent = {*summed_out(model), *ignored}
    sources = [rv for rv in model.basic_RVs if rv not in absent] + model.potentials
    terms = model.logp(sources, sum=False)
    return {
        source: pt.as_tensor(term, allow_xtensor_conversion=True)
        for source, term in zip(sources, terms, strict=True)
    }


def uses(term: TensorVariable, values: Iterable[TensorVariable]) -> bool:
    """Tell whether any of `values` is in an expression."""
    return not set(values).isdisjoint(ancestors([term]))


def unsummed(term: TensorVariable, z: TensorVariable) -> list[TensorVariable]:
    """Undo the sums at the top of an expression in `z`, such as a potential has."""
    # A sum widens small integers, so its terms must be widened before any arithmetic.
    node, whole = term.owner, [term.astype("float64")]
    if node is None or not uses(term, [z]):
        return whole
    if isinstance(node.op, Sum):
        return unsummed(node.inputs[0], z)
    if term.ndim or not isinstance(node.op, Elemwise):
        return whole
    scalar_op = node.op.scalar_op
    if isinstance(scalar_op, ps.Add):
        return [part for addend in node.inputs for part in unsummed(addend, z)]
    if isinstance(scalar_op, ps.Sub):
        return unsummed(node.inputs[0], z) + [-part for part in unsummed(node.inputs[1], z)]
    varying = [each for each in node.inputs if uses(each, [z])]
    divided = isinstance(scalar_op, ps.TrueDiv) and varying[0] is node.inputs[0]
    if len(varying) == 1 and (divided or isinstance(scalar_op, ps.Mul | ps.Neg)):
        return [
            node.op(*(part if each is varying[0] else each for each in node.inputs))
            for part in unsummed(varying[0], z)
        ]
    return whole


def with_local_checks(
    terms: list[TensorVariable], values: list[TensorVariable]
) -> list[TensorVariable]:
    """Turn the checks of parameters that depend on `values` into terms that are 0 or -inf.

    PyMC makes every element -inf if one has a bad parameter, which would tie them all together.
    """
    indicators = []

    def hoist(op: Op, inputs: list[TensorVariable]) -> list[TensorVariable] | None:
        if not (isinstance(op, CheckParameterValue) and op.can_be_replaced_by_ninf):
            return None
        result = inputs[0]
        for condition in (leaf for each in inputs[1:] for leaf in _conditions(each)):
            if uses(condition, values):
                indicators.append(pt.switch(condition, 0.0, -np.inf))
            else:
                result = pt.switch(pt.all(condition), result, -np.inf)
        return [result.astype(inputs[0].dtype)]

    return _rebuilt(terms, hoist) + indicators


def _conditions(condition: TensorVariable) -> list[TensorVariable]:
    """Return the arrays of which `condition` says that all their elements are true."""
    node = condition.owner
    if node is not None and isinstance(node.op, All | MakeVector | DimShuffle | ScalarFromTensor):
        return [leaf for each in node.inputs for leaf in _conditions(each)]
    return [condition]


def inlined(terms: list[TensorVariable]) -> list[TensorVariable]:
    """Replace operations such as softmax by the graphs that define them."""

    def inline(op: Op, inputs: list[TensorVariable]) -> list[TensorVariable] | None:
        if not isinstance(op, OpFromGraph):
            return None
        return inlined(op.fgraph.bind(dict(zip(op.fgraph.inputs, inputs, strict=True))))

    return _rebuilt(terms, inline)


def _rebuilt(
    outputs: list[TensorVariable],
    rule: Callable[[Op, list[TensorVariable]], list[TensorVariable] | None],
) -> list[TensorVariable]:
    """Copy a graph, with the outputs that `rule` gives for a node, if it gives any."""
    new: dict[TensorVariable, TensorVariable] = {}
    for node in toposort(outputs):
        inputs = [new.get(each, each) for each in node.inputs]
        made = rule(node.op, inputs)
        if made is None and any(each in new for each in node.inputs):
            made = node.clone_with_new_inputs(inputs, strict=False).outputs
        new.update(zip(node.outputs, made or (), strict=False))
    return [new.get(each, each) for each in outputs]
