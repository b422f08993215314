"""The continuous factors of a linear feature model's result."""

import xarray as xr

from bnp_models.models.linear.result import LinearResult
from bnp_models.results.component import component


def factors(idata: xr.DataTree, *, name: str | None = None) -> xr.Dataset:
    """Estimate the continuous factors of a model that has `n_factors`.

    Any rotation of the factors fits equally well, so the draws of ``loadings`` and
    ``factor_scores`` cannot be averaged as they are. Each draw is first rotated to lie closest to
    the principal axes of all draws.

    Parameters
    ----------
    idata : xarray.DataTree
        The result of sampling `ibp_linear_gaussian` or `sparse_crp_product`.
    name : str, optional
        Which component, if the model has several.

    Returns
    -------
    xarray.Dataset
        The factors come strongest first, each with its largest loading positive.

        ``scores``, ``scores_sd`` (row, factor)
            The posterior mean and standard deviation. Scores are standard normal under the prior.
        ``loadings``, ``loadings_sd`` (factor, column)
            The same for what a score of 1 adds to each column, in the data's units.
        ``strength`` (factor)
            The posterior median of the standard deviation along the factor, over the noise's.
        ``needed`` (factor)
            Whether that is at least 1, and more than noise alone would show in a table of this
            shape.

    Examples
    --------
    >>> import bnp_models as bnp
    >>> data, truth = bnp.datasets.make_shapes(100, trends=[2.0], random_seed=1)
    >>> idata = bnp.sample(bnp.ibp_linear_gaussian(data, n_factors=3), random_seed=1, quiet=True)
    >>> bnp.factors(idata)["needed"].values
    array([ True, False, False])
    """
    part = component(idata, name)
    if not isinstance(part, LinearResult) or not part.n_factors:
        raise ValueError(
            "This result has no continuous factors. Pass n_factors= to ibp_linear_gaussian or "
            "sparse_crp_product, with a table of at least 2 columns and 4 rows."
        )
    return part.factors()
