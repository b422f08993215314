"""A model's density, with all that hangs below the labels and has no data below it summed out.

That is the `leaves`, and also single elements, such as the effect of a study with no result.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.gradient import NullTypeGradError
from pytensor.tensor import TensorVariable

from bnp_models._pymc.leaves import below_ours, keeps_its_law, leaves
from bnp_models.models.own.graph.marks import MixedError
from bnp_models.models.own.graph.split_vectors import SplitVectors
from bnp_models.models.own.graph.terms import log_densities, uses, with_local_checks
from bnp_models.models.own.graph.tracer import Tracer


class Reduced(NamedTuple):
    """What is left of a density, and what was summed out."""

    densities: dict[TensorVariable, TensorVariable]  # Of each variable and potential that is left.
    partly: dict[TensorVariable, np.ndarray]  # Which elements of those variables are summed out.


def reduced(
    model: pm.Model, point: Mapping[str, np.ndarray], ignored: Iterable[TensorVariable] = ()
) -> Reduced:
    """Return the density that the labels must answer to. The `ignored` count as absent."""
    absent = leaves(model)
    densities, partly = log_densities(model, [*absent, *ignored]), {}
    for vectors in filter(None, (SplitVectors.of(model, rv) for rv in absent)):
        densities[vectors.observed] = vectors.log_density(densities[vectors.observed])
    for rv in reversed(below_ours(model)):  # Children first, so that their parents follow.
        if rv in densities and keeps_its_law(model, rv):
            value, own = model.rvs_to_values[rv], densities[rv]
            below = [t for source, t in densities.items() if source is not rv and uses(t, [value])]
            if (unused := _unused(value, own, below, point)).any():
                densities[rv] = pt.switch(unused, 0.0, own)
                partly[rv] = np.broadcast_to(unused.T, point[value.name].shape[::-1]).T
    return Reduced(densities, partly)


def _unused(
    value: TensorVariable,
    own: TensorVariable,
    below: list[TensorVariable],
    point: Mapping[str, np.ndarray],
) -> np.ndarray:
    """Tell, for each of a variable's `own` terms, whether no term `below` sees its elements."""
    shape, tracer = point[value.name].shape, Tracer([own], point)
    batch = np.shape(tracer.values({})[tracer.terms[0]])
    if not batch or batch != shape[: len(batch)]:
        return np.array(False)
    numbers = np.arange(np.prod(batch)).reshape(batch)
    marks = np.broadcast_to(numbers.T, shape[::-1]).T
    below = with_local_checks(below, [value])[: len(below)]
    tracer = Tracer(below, point)
    try:
        return ~np.isin(numbers, tracer.trace({value.name: marks}, {}))
    except MixedError:  # Some term sees several, so each that may be unused is followed alone.
        unused = ~np.isin(numbers, marks[_has_slope(value, below, point)])
    for number in numbers[unused]:
        reached = tracer.reach({value.name: marks == number}, {})
        unused.flat[number] = not any(each.any() for each in reached)
    return unused


def _has_slope(
    value: TensorVariable, terms: list[TensorVariable], point: Mapping[str, np.ndarray]
) -> np.ndarray:
    """Tell which elements the terms surely depend on. This only saves time."""
    start = point[value.name]
    if start.dtype.kind != "f":
        return np.zeros(start.shape, bool)
    try:
        slope = pt.grad(sum(each.sum() for each in terms), value, disconnected_inputs="ignore")
    except (NotImplementedError, NullTypeGradError):
        return np.zeros(start.shape, bool)
    rng = np.random.default_rng(0)
    near = {k: rng.normal(v, 0.1, v.shape) for k, v in point.items() if v.dtype == "float64"}
    tracer = Tracer([pt.as_tensor(slope, allow_xtensor_conversion=True)], point)
    return np.abs(tracer.values(near)[tracer.terms[0]]) > 0
