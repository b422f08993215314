"""The posterior probability of each link of a network."""

from collections.abc import Iterable, Iterator

import numpy as np
import xarray as xr
from scipy.special import expit

from bnp_models.models.network.result import NetworkResult
from bnp_models.results.component import component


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

    Examples
    --------
    >>> import bnp_models as bnp
    >>> links, truth = bnp.datasets.make_network(30, (2,), strength=4, random_seed=1)
    >>> idata = bnp.sample(bnp.sparse_crp_network(links), thin=2, random_seed=1, quiet=True)
    >>> bnp.link_probabilities(idata).shape
    (30, 30)
    """
    part = component(idata, name).of_kind(NetworkResult)
    part.require_all_rows("Link probabilities")
    nodes, n_draws = part.rows.to_numpy(), len(part.flat("bias"))
    total = sum(each_probability(part, range(n_draws)), np.zeros((len(nodes), len(nodes))))
    if not part.directed:  # Equal already, but for rounding.
        total = (total + total.T) / 2
    np.fill_diagonal(total, 0.0)
    coords = [("row", nodes), ("other_row", nodes)]
    return xr.DataArray(total / n_draws, coords, name="link_probability")


def each_probability(part: NetworkResult, draws: Iterable[int]) -> Iterator[np.ndarray]:
    """Yield the probability of a link between every pair of nodes, in each of some draws."""
    labels, weights, biases = (part.flat(key) for key in ("z", "weights", "bias"))
    sociabilities = [part.flat(key) for key in part.sociabilities]
    for draw in draws:
        z = labels[draw][:, labels[draw].any(0)].astype(int)
        n_tables = z.max(0) + 1
        seats, used = np.zeros((len(z), n_tables.sum())), slice(n_tables.sum())
        np.put_along_axis(seats, np.cumsum(n_tables) - n_tables + z, 1.0, axis=1)
        log_odds = biases[draw] + seats @ weights[draw, used, used] @ seats.T
        if sociabilities:
            log_odds += sociabilities[0][draw, :, None] + sociabilities[-1][draw]
        yield expit(log_odds)
