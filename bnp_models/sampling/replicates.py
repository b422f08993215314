"""`sample_posterior_predictive`: replicates of the data that ArviZ's leave-one-out checks need."""

import math

import numpy as np
import pymc as pm
import xarray as xr
from pytensor.graph.traversal import ancestors

from bnp_models.bridge.graph import above_data
from bnp_models.bridge.leaves import is_ours
from bnp_models.models.own.left_out import LeftOut
from bnp_models.posterior.result import Component, any_component
from bnp_models.prediction.averaging import predictive_of
from bnp_models.sampling.matching import points_of
from bnp_models.sampling.memory import available_memory
from bnp_models.sampling.own_labels import OwnLabels, own_labels


def sample_posterior_predictive(
    idata: xr.DataTree,
    model: pm.Model | None = None,
    *,
    name: str | None = None,
    random_seed: int | np.random.Generator | None = None,
) -> xr.DataTree:
    """Add replicates of the data in which each row's label is drawn afresh, given the other rows.

    They match `compute_log_likelihood`, so ``arviz.loo_pit``, ``loo_metrics`` and the like judge
    a row as if it were new. PyMC's function of this name keeps the row's fitted label, which
    already knows the row, and makes those checks look far too good.

    Parameters
    ----------
    idata : xarray.DataTree
        The result of sampling a mixture, views, a linear feature model, topics, or a hand-written
        model with a `CRP` or an `MFM`. It is changed in place.
    model : pymc.Model, optional
        Needed only if it is hand-written, or to replicate a mixture's outcome. Default: the model
        in context.
    name : str, optional
        Which component, if the model has several.
    random_seed : int or numpy.random.Generator, optional
        Makes the replicates repeatable.

    Returns
    -------
    xarray.DataTree
        `idata`, with each observed variable in its ``posterior_predictive`` group. A table's
        labelled columns hold codes, as they do in ``observed_data``.

    Examples
    --------
    >>> import bnp_models as bnp
    >>> idata = bnp.sample(bnp.dp_mixture(bnp.datasets.galaxies()), random_seed=1, quiet=True)
    >>> bnp.sample_posterior_predictive(idata, random_seed=1).posterior_predictive["y"].shape
    (4, 1000, 82, 1)
    """
    part, rng, found = any_component(idata, name), np.random.default_rng(random_seed), xr.Dataset()
    if part.record.has_factory:
        found[part.variables["y"]] = _of_factory(part, rng)
    if own := own_labels(part, model):
        found = found.assign(_of_own_likelihood(own, rng).data_vars)
    if "posterior_predictive" in idata.children:
        before = idata["posterior_predictive"].to_dataset()
        found = found.assign({key: before[key] for key in before.keys() - found.keys()})
    idata["posterior_predictive"] = found
    return idata


def _of_factory(part: Component, rng: np.random.Generator) -> xr.DataArray:
    z, shape = part.z, part.observed.shape
    if (needed := 8 * math.prod(z.shape[:2] + shape)) > available_memory():
        raise MemoryError(
            f"The replicates would need {needed / 1e9:,.1f} GB. Use fewer draws, as in "
            "idata.isel(draw=slice(None, None, 10))."
        )
    if replicates := part.own("replicates"):
        values = replicates(rng)
    else:
        predictive = predictive_of(part.idata, part.name)
        x, values = predictive.table.values.copy(), np.empty((predictive.n_draws, *shape))
        x[:, : shape[1]] = np.nan
        for draw, out in enumerate(values):
            out[:] = predictive.complete(rng, draw, x, np.arange(len(x)))[:, : shape[1]]
    coords = [(dim, z.get_index(dim)) for dim in z.dims[:3]]
    if len(shape) == 2:
        coords.append((part.description.dim("column"), part.table.names))
    return xr.DataArray(values.reshape(z.shape[:2] + shape), coords)


def _of_own_likelihood(own: OwnLabels, rng: np.random.Generator) -> xr.Dataset:
    """No row sees another's label, so one draw of PyMC's can give every row its new one."""
    model, z, seats, idata = own
    below = [rv for rv in model.basic_RVs if not is_ours(rv) and z in ancestors([rv])]
    if not (observed := [rv.name for rv in below if rv in model.observed_RVs]):
        raise ValueError(f"There is no observed variable below {z.name!r} to draw again.")
    labels = LeftOut(model, z, seats).labels(rng, points_of(idata, model))
    posterior, fitted = idata["posterior"].to_dataset(), above_data(model)
    posterior = posterior[[rv.name for rv in fitted if rv.name in posterior]]
    posterior[z.name] = posterior[z.name].copy(data=labels.reshape(posterior[z.name].shape))
    return pm.sample_posterior_predictive(
        posterior,
        model,
        var_names=observed,
        sample_vars=[rv.name for rv in below if rv in fitted],
        random_seed=rng,
        progressbar=False,
    )["posterior_predictive"].to_dataset()
