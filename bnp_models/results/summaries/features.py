"""One set of features to stand for the posterior, with their effects."""

import numpy as np
import xarray as xr

from bnp_models.data.arguments import PROBABILITY, check_count, check_number
from bnp_models.results.component import component
from bnp_models.results.kinds import FeaturesResult
from bnp_models.results.summaries.matching import chains_with


def features(
    idata: xr.DataTree,
    *,
    min_support: float = 0.5,
    min_size: int | None = None,
    any_chain: bool = False,
    name: str | None = None,
) -> xr.DataArray:
    """Estimate the features that matter, matched across draws and chains.

    Parameters
    ----------
    idata : xarray.DataTree
        The result of sampling a feature model.
    min_support : float, default 0.5
        Leave out features that fewer than this share of the draws have.
    min_size : int, optional
        Leave out smaller features. One-row features come and go in any posterior. Default: 2, or
        5% of the rows for `sparse_crp_views`, whose features are its views.
    any_chain : bool, default False
        Also return the features that reach `min_support` in some chain, though not in all the
        draws together. Use it when chains disagree. It is not for views.
    name : str, optional
        Which component, if the model has several.

    Returns
    -------
    xarray.DataArray
        Each row's value of each feature, largest feature first. A factor's values are numbered
        from the commonest, as are an IBP's when it has an intercept. The coordinates are:

        ``support``
            The share of draws with a feature that agrees with this one above 0.6, by the adjusted
            Rand index (Cohen's kappa for an IBP with no intercept). For a view, it is the share of
            draws that have at least half its columns together.
        ``n_chains``, ``every_chain``
            How many chains found it, in at least `min_support` of their draws, and whether all
            did. A feature that only some found is one of several explanations.
        ``size``
            The rows whose value is not 0.
        ``n_values``
            The number of values.

        For the linear models, the attributes ``effects`` and ``effects_sd`` hold the posterior
        mean and standard deviation of the effects, in the data's units: (feature, column) for the
        IBP, and centred (feature, value, column), padded with NaN, for the sparse product.
        If columns have their own scales, the coordinate ``noise_sd`` has each one's noise.
        A feature that a draw holds twice has the sum of both effects, counted once.
        For views, the attribute ``columns`` (feature, column) is the probability that a column is
        in each view. Each of these is a DataArray. netCDF cannot hold one as an attribute, so
        save it by itself, and the labels with ``.drop_attrs().to_netcdf(path)``.

    Examples
    --------
    >>> import bnp_models as bnp
    >>> images, truth = bnp.datasets.make_shapes(100, random_seed=1)
    >>> idata = bnp.sample(bnp.ibp_linear_gaussian(images), random_seed=1, quiet=True)
    >>> bnp.features(idata).shape  # Each image either has each of four shapes or lacks it.
    (100, 4)
    """
    part = component(idata, name)
    if not isinstance(part, FeaturesResult):
        raise ValueError("This result has one partition, not features. Use bnp.partition(idata).")
    support = check_number("min_support", min_support, PROBABILITY)
    least = None if min_size is None else check_count("min_size", min_size)
    if any_chain and not part.matches_by_chain:
        raise ValueError(f"any_chain is not for {part.noun}. Look at one, as idata.sel(chain=[0]).")
    found = part.recurring(support, least, any_chain)
    n_chains = np.array([chains_with(part, each.draws, support) for each in found], int)
    labels = np.array([each.labels for each in found], np.int64).reshape(-1, len(part.rows))
    row, n_draws = part.z.dims[2], part.n_chains * part.z.shape[1]
    coords = {
        row: part.z[row],
        "feature": np.arange(len(found)),
        "support": ("feature", np.array([len(each.draws) / n_draws for each in found])),
        "n_chains": ("feature", n_chains),
        "every_chain": ("feature", n_chains == part.n_chains),
        "size": ("feature", (labels > 0).sum(1)),
        "n_values": ("feature", labels.max(1) + 1),
    }
    estimate = xr.DataArray(labels.T, coords, (row, "feature"), name="features")
    return estimate.assign_attrs(part.attributes(found))
