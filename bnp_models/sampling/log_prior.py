"""`compute_log_prior`, for ArviZ's checks of sensitivity."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pytensor.graph.traversal import ancestors

from bnp_models._pymc.graph import Reader, above_data
from bnp_models._pymc.structure import StructureRV
from bnp_models.models.own.graph.by_slot import follow_labels
from bnp_models.results.component import components
from bnp_models.sampling.matching import in_model_order, points_of
from bnp_models.sampling.rebuild import rebuild


def compute_log_prior(idata: xr.DataTree, model: pm.Model | None = None) -> xr.DataTree:
    """Add the log prior of the top-level variables, which ``arviz.psense`` needs.

    Those are the variables whose priors depend on no other, except the labels and all that is
    stored by slot. PyMC's function of this name counts every slot, so its answer follows
    ``max_clusters``. To examine the atoms' prior, give its parameters priors of their own.

    Parameters
    ----------
    idata : xarray.DataTree
        The result of sampling any model. It is changed in place.
    model : pymc.Model, optional
        Needed only if you wrote some of it, such as a prior. Default: the model in context.

    Returns
    -------
    xarray.DataTree
        `idata`, with a number for each such variable and draw in its ``log_prior`` group.

    References
    ----------
    Kallioinen, Paananen, Bürkner and Vehtari (2024). Detecting and diagnosing prior and likelihood
    sensitivity with power-scaling.

    Examples
    --------
    >>> import bnp_models as bnp
    >>> idata = bnp.sample(bnp.dp_mixture(bnp.datasets.galaxies()), random_seed=1, quiet=True)
    >>> bnp.compute_log_prior(idata).log_prior["concentration"].shape
    (4, 1000)
    """
    parts = components(idata)
    model = pm.Model.get_context(error_if_none=False) if model is None else model
    model = rebuild(parts) if model is None else model
    ordered, by_slot = in_model_order(idata, model, whole=False), follow_labels(model)
    split = [rv.name for rv in model.observed_RVs if rv.name.endswith("_observed")]
    missing_cells = {name.removesuffix("_observed") + "_unobserved" for name in split}
    top = [
        rv
        for rv in above_data(model)
        if set(model.free_RVs).isdisjoint(ancestors(rv.owner.inputs))
        if not isinstance(rv.owner.op, StructureRV) and not by_slot.get(rv.name)
        if rv.name not in missing_cells
    ]
    if not top:
        raise ValueError(
            "Every hyperparameter of this model is fixed, so there is no top-level prior to scale. "
            "Give priors to those that you want to examine."
        )
    terms = model.logp(top, jacobian=False, sum=False)
    totals = (pt.as_tensor(each, allow_xtensor_conversion=True).sum() for each in terms)
    reader = Reader(model, {rv.name: total for rv, total in zip(top, totals, strict=True)})
    found = [reader(point) for point in points_of(ordered, model, top)]
    coords = [(dim, ordered["posterior"].indexes[dim]) for dim in ("chain", "draw")]
    shape = [len(labels) for _, labels in coords]
    draws = {rv.name: np.reshape([each[rv.name] for each in found], shape) for rv in top}
    idata["log_prior"] = xr.Dataset({key: xr.DataArray(x, coords) for key, x in draws.items()})
    return idata
