"""The hand-written likelihood below a result's labels, lined up with its draws."""

from typing import NamedTuple

import numpy as np
import pymc as pm
import xarray as xr
from pytensor.tensor import TensorVariable

from bnp_models.models.own.left_out import Seats
from bnp_models.results.component import Component, component
from bnp_models.results.queries.averaging import predictive_of
from bnp_models.sampling.matching import in_model_order


class OwnLabels(NamedTuple):
    """What `LeftOut` needs."""

    model: pm.Model
    z: TensorVariable
    seats: Seats | None
    idata: xr.DataTree  # In the model's order.


def own_labels(part: Component, model: pm.Model | None) -> OwnLabels | None:
    """Return the labels of a hand-written model, or of a mixture whose outcome's model is known."""
    model = pm.Model.get_context(error_if_none=False) if model is None else model
    if not part.has_own_likelihood or (model is None and part.record.has_factory):
        return None
    if model is None:
        raise ValueError("A result does not store a hand-written model. Pass it as model=.")
    ordered, name = in_model_order(part.idata, model, whole=False), part.variables["z"]
    if name not in (rv.name for rv in model.free_RVs):
        raise ValueError(f"The model has no labels called {name!r}.")
    seats = _seats_by_cells(component(ordered, name)) if part.columns else None
    return OwnLabels(model, model[name], seats, ordered)


def _seats_by_cells(part: Component) -> Seats:
    """Return each row's probabilities of the clusters given its cells, but not its outcome."""
    predictive = predictive_of(part.idata, part.name)
    predictive.knows_outcome = False
    x = predictive.table.values
    return lambda draw: predictive.seat(draw, x, np.arange(len(x))).shares[0]
