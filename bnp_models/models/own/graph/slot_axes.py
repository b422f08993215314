"""Find the variables that hold something for each slot of a partition or IBP, for the summaries."""

from collections.abc import Mapping

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from bnp_models._pymc.structure import StructureRV
from bnp_models.models.own.graph.layout import Part
from bnp_models.models.own.graph.marks import MixedError
from bnp_models.models.own.graph.roles import Roles
from bnp_models.models.own.graph.terms import uses
from bnp_models.models.own.graph.tracer import Tracer
from bnp_models.models.own.labels import labels_of


def other_picked(roles: Roles) -> dict[TensorVariable, int]:
    """Return the slots' axis in each variable that these labels alone pick from, atoms aside."""
    model, n_slots, found = roles.model, roles.layout.grid[1], dict[TensorVariable, int]()
    labels = [rv for rv in model.free_RVs if isinstance(rv.owner.op, StructureRV)]
    first = {z.name: np.zeros_like(roles.point[z.name]) for z in labels}

    def picks(z: TensorVariable, part: Part, axis: int) -> bool:
        last = first | {z.name: first[z.name] + min(labels_of(z.owner.op).n_labels - 1, 1)}
        marks = {part.name: np.indices(part.shape)[axis]}
        try:
            before, after = (roles.likelihood.trace(marks, at) for at in (first, last))
            return not np.array_equal(before, after)
        except MixedError:
            return False

    used = {each.name for each in roles.likelihood.inputs}
    for rv in (rv for rv in model.free_RVs if rv not in {*labels, *roles.atoms}):
        if (part := roles.part(rv)).name in used and n_slots in part.shape:
            places = [(z, at) for z in labels if z.name in used for at in range(len(part.shape))]
            match [(z, axis) for z, axis in places if picks(z, part, axis)]:
                case [(z, axis)] if z is roles.z and part.shape[axis] == n_slots:
                    found[rv] = axis
    return found


def slot_axes(roles: Roles, follows: Mapping[str, bool]) -> dict[str, int]:
    """Return the slots' axis in each such variable, given which variables follow the labels."""
    model, (n_slots,) = roles.model, roles.prior.atom_axes
    axes = {rv: part.axes[0] for rv, part in zip(roles.atoms, roles.layout.atoms, strict=True)}
    if roles.z.ndim == 1:
        axes |= other_picked(roles)
    above = set(ancestors(list(axes)))
    # A deterministic of these is not one of a slot: labels, data, and other labels' atoms.
    foreign = [rv for rv in model.basic_RVs if follows.get(rv.name, True) and rv not in above]
    marks = {roles.part(rv).name: np.indices(roles.part(rv).shape)[at] for rv, at in axes.items()}
    for each in (each for each in model.deterministics if follows.get(each.name)):
        value = model.replace_rvs_by_values([pt.as_tensor(each, allow_xtensor_conversion=True)])
        if uses(value[0], [model.rvs_to_values[rv] for rv in foreign]):
            continue
        tracer = Tracer(rewrite_graph(value, ["lower_xtensor"], clone=True), roles.point)
        try:
            found = tracer.trace(marks, {})
        except MixedError:
            continue
        shape = np.shape(tracer.values({})[tracer.terms[0]])
        for axis, places in enumerate(np.indices(shape)):
            if shape[axis] == n_slots and np.array_equal(found, places.ravel()):
                axes[each] = axis
    return {each.name: axis for each, axis in axes.items()}
