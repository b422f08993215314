"""The posterior probability of each link of a network."""

import numpy as np
import xarray as xr
from scipy.special import expit

from bnp_models.posterior.result import Component, component


def network_component(idata: xr.DataTree, name: str | None) -> Component:
    """Return a result's network model."""
    part = component(idata, name)
    if part.kind != "sparse_crp_network":
        raise ValueError(f"Links belong to sparse_crp_network, and this result is of {part.kind}.")
    return part


def link_probabilities(idata: xr.DataTree, *, name: str | None = None) -> xr.DataArray:
    """Return the posterior mean probability of a link, for every pair of nodes.

    For an unobserved pair it is the posterior probability that the link exists. For an observed
    pair it is a fitted value, which that pair has helped to fit.

    Parameters
    ----------
    idata : xarray.DataTree
        The result of sampling `sparse_crp_network`.
    name : str, optional
        Which component, if the model has several.

    Returns
    -------
    xarray.DataArray
        The probability of a link from ``row`` to ``other_row``, labelled by node. The diagonal is
        zero, as the model has no self-loops.
    """
    part = network_component(idata, name)
    part.require_all_rows("Link probabilities")
    nodes, biases = part.rows.to_numpy(), part.flat("bias")
    total = np.zeros((len(nodes), len(nodes)))
    for z, weights, bias in zip(part.flat("z"), part.flat("weights"), biases, strict=True):
        z = z[:, z.any(0)].astype(int)
        n_tables, seats = z.max(0) + 1, np.zeros((len(z), len(weights)))
        np.put_along_axis(seats, np.cumsum(n_tables) - n_tables + z, 1.0, axis=1)
        used = slice(n_tables.sum())
        total += expit(bias + seats[:, used] @ weights[used, used] @ seats[:, used].T)
    if not part.spec["directed"]:  # Equal already, but for rounding.
        total = (total + total.T) / 2
    np.fill_diagonal(total, 0.0)
    coords = [("row", nodes), ("other_row", nodes)]
    return xr.DataArray(total / len(biases), coords, name="link_probability")
