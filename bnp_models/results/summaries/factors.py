"""The continuous factors of a linear feature model, or of a wide table's mixture."""

import numpy as np
import xarray as xr

from bnp_models.results.component import Component, component

REFERENCE_DRAWS = 50


def factors(idata: xr.DataTree, *, name: str | None = None) -> xr.Dataset:
    """Estimate the continuous factors of a linear model, or of the mixture of a wide table.

    Any rotation of the factors fits equally well, so the draws of the loadings and the scores
    cannot be averaged as they are. Each draw is first rotated to lie closest to the principal axes
    of all draws.

    Parameters
    ----------
    idata : xarray.DataTree
        The result of sampling a mixture, `ibp_linear_gaussian` or `sparse_crp_product`.
    name : str, optional
        Which component, if the model has several.

    Returns
    -------
    xarray.Dataset
        The factors come strongest first, each with its largest loading positive.

        ``scores``, ``scores_sd`` (row, factor)
            The posterior mean and standard deviation. A linear model's scores are standard normal
            under the prior, and a mixture's have mean 0 and variance 1 over the rows.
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
    if not part.n_factors:
        raise ValueError(
            "This result has no continuous factors. Pass a number as n_factors= to a mixture, "
            "ibp_linear_gaussian or sparse_crp_product, with at least 2 columns and 6 rows."
        )
    return part.factors()


def strengths(loadings: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Return each draw's singular values of the loadings over the noise, largest first."""
    found = np.linalg.svd(loadings / noise[:, None], compute_uv=False)
    return np.pad(found, [(0, 0), (0, loadings.shape[1] - found.shape[1])])


def aligned(
    part: Component,
    scores: np.ndarray,
    loadings: np.ndarray,
    noise: np.ndarray,
    names: list[str],
    least_strength: float,
) -> xr.Dataset:
    """Rotate some draws of the factors towards each other, and summarise them as `factors` does."""
    n, scaled = loadings.shape[1], loadings / noise.mean(0)
    few = scaled[:: 1 + len(scaled) // REFERENCE_DRAWS]
    _, sizes, axes = np.linalg.svd(few.reshape(-1, len(names)), full_matrices=False)
    target = np.pad(sizes[:n, None] * axes[:n], [(0, max(n - len(axes), 0)), (0, 0)])
    target *= np.sign(target[np.arange(n), np.abs(target).argmax(1)])[:, None]
    left, _, right = np.linalg.svd(target @ scaled.mT)  # Procrustes' rotation.
    turns, row = left @ right, part.z.dims[2]
    drawn = {
        "scores": ((row, "factor"), scores @ turns.mT),
        "loadings": (("factor", "column"), turns @ loadings),
    }
    coords = {row: part.z[row], "factor": np.arange(n), "column": names}
    found = xr.Dataset({"strength": ("factor", np.median(strengths(loadings, noise), 0))}, coords)
    found["needed"] = found["strength"] >= least_strength
    for key, (dims, values) in drawn.items():
        found[key], found[f"{key}_sd"] = (dims, values.mean(0)), (dims, values.std(0))
    return found
