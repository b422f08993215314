"""Read a model's graph: who depends on whom, and what a variable's value is at a point."""

from collections.abc import Iterable, Mapping

import numpy as np
import pymc as pm
import pytensor
from pymc import Model
from pymc.pytensorf import extract_obs_data
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import ancestors, explicit_graph_inputs
from pytensor.tensor import TensorVariable, as_tensor

from bnp_models._pymc.leaves import leaves
from bnp_models._pymc.recipes import SummedOutRV


def summed_out(model: Model) -> list[TensorVariable]:
    """Return the variables that steps treat as if they were not there."""
    return [rv for rv in model.free_RVs if isinstance(rv.owner.op, SummedOutRV)]


def above_data(model: Model) -> list[TensorVariable]:
    """Return the free variables that the data or a potential depend on."""
    above = set(ancestors([*model.observed_RVs, *model.potentials]))
    return [rv for rv in model.free_RVs if rv in above]


def children(model: pm.Model, parent: TensorVariable) -> list[TensorVariable]:
    """Return the variables and potentials that use `parent`, looking through deterministics.

    Those that the steps sum out do not count.
    """
    variables, ignored, found = model.basic_RVs, {*summed_out(model), *leaves(model)}, []
    for child in variables + model.potentials:
        sources = [child]
        if child in variables:
            sources = [*child.owner.inputs, model.rvs_to_values[child]]
        if child not in ignored and parent in ancestors(sources, blockers=variables):
            found.append(child)
    return found


def require_private(
    model: pm.Model, variables: Iterable[TensorVariable], block: Iterable[TensorVariable]
) -> None:
    """Refuse to go on if anything outside `block` depends on one of `variables`."""
    block = set(block)
    for variable in variables:
        for child in children(model, variable):
            if child not in block:
                raise ValueError(
                    f"{child.name!r} depends on {variable.name!r}, which the Gibbs step updates "
                    f"as if only the model's own likelihood did. The posterior would be wrong. "
                    f"Remove {child.name!r}, or, to share a hyperparameter, create it yourself "
                    "and pass it to the factory. Only a mixture's z may have an outcome of yours."
                )


def require_owned(
    offered: set[TensorVariable], inputs: Mapping[str, TensorVariable], kinds: Mapping[str, type]
) -> None:
    """Refuse to go on unless each of these inputs is of its kind, and is the step's to update."""
    for key, kind in kinds.items():
        if (rv := inputs[key]) not in offered or not isinstance(rv.owner.op, kind):
            raise ValueError(
                f"The Gibbs step updates {rv.name or key!r} with the rest of its block, so it "
                "cannot be fixed, replaced or given to another step."
            )


def observed_values(model: pm.Model, variable: TensorVariable) -> np.ndarray:
    """Return an observed variable's data, with NaN for missing cells."""
    return np.asarray(extract_obs_data(model.rvs_to_values[variable]), float)


def as_values(model: pm.Model) -> list[TensorVariable]:
    """Return each free variable on the scale that samplers use, as a function of the variables."""
    transforms = model.rvs_to_transforms
    return [
        rv if transforms[rv] is None else transforms[rv].forward(rv, *rv.owner.inputs)
        for rv in model.free_RVs
    ]


def shapes_of(model: Model, variables: Iterable[TensorVariable]) -> dict[str, tuple[int, ...]]:
    """Return the variables' shapes. Those that ``dims`` or data decide have to be computed."""
    shapes = {each.name: each.type.shape for each in variables}
    if unknown := {name: model[name] for name, shape in shapes.items() if None in shape}:
        tensors = {k: as_tensor(v, allow_xtensor_conversion=True) for k, v in unknown.items()}
        found = Reader(model, {name: each.shape for name, each in tensors.items()})
        values = found(model.initial_point(random_seed=0)) | found.constants
        shapes |= {name: tuple(shape.tolist()) for name, shape in values.items()}
    return shapes


class Reader:
    """Evaluate some of a model's expressions at a point. Constants cost nothing."""

    def __init__(self, model: pm.Model, expressions: Mapping[str, TensorVariable]) -> None:
        self.constants = {k: v.data for k, v in expressions.items() if isinstance(v, Constant)}
        self._names = [name for name in expressions if name not in self.constants]
        if self._names:
            outputs = model.replace_rvs_by_values([expressions[name] for name in self._names])
            inputs = list(explicit_graph_inputs(outputs))
            self._inputs = [variable.name for variable in inputs]
            # These graphs are tiny, and compiling one would take longer than running it ever does.
            self._function = pytensor.function(inputs, outputs, mode="FAST_COMPILE")

    def __call__(self, point: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Return the expressions that are not constants."""
        if not self._names:
            return {}
        values = self._function(*(point[name] for name in self._inputs))
        return dict(zip(self._names, values, strict=True))
