"""Find the variables that hold something for each slot of a partition, for the summaries."""

from collections.abc import Mapping

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.rewriting.utils import rewrite_graph

from bnp_models.models.own.graph.marks import MixedError
from bnp_models.models.own.graph.owners import picked_axis
from bnp_models.models.own.graph.roles import Roles
from bnp_models.models.own.graph.terms import uses
from bnp_models.models.own.graph.tracer import Tracer


def slot_axes(roles: Roles, follows: Mapping[str, bool]) -> dict[str, int]:
    """Return the slots' axis in each such variable, given which variables follow the labels."""
    model, n_slots = roles.model, roles.layout.grid[1]
    axes = {rv: part.axes[0] for rv, part in zip(roles.atoms, roles.layout.atoms, strict=True)}
    for rv in (rv for rv in model.free_RVs if follows.get(rv.name) and rv not in axes):
        if any(uses(term, [model.rvs_to_values[rv]]) for term in roles.likelihood_terms):
            axis = picked_axis(roles.likelihood, roles.layout, roles.part(rv), n_slots)
            axes |= {rv: axis} if axis is not None and roles.part(rv).shape[axis] == n_slots else {}
    marks = {roles.part(rv).name: np.indices(roles.part(rv).shape)[at] for rv, at in axes.items()}
    for each in (each for each in model.deterministics if follows.get(each.name)):
        value = model.replace_rvs_by_values([pt.as_tensor(each, allow_xtensor_conversion=True)])
        if uses(value[0], [model.rvs_to_values[rv] for rv in [roles.z, *model.observed_RVs]]):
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
