"""The continuous terms of a linear feature model's result: factors and covariates."""

import numpy as np
import xarray as xr

from bnp_models.inputs.covariates import collapsed
from bnp_models.inputs.table import Table
from bnp_models.posterior.axes import columns_of
from bnp_models.posterior.result import Component, component

REFERENCE_DRAWS = 50


def n_factors(part: Component) -> int:
    """Return the number of continuous factors that the model had room for."""
    return len(part.spec.get("labels", {}).get("factor", ()))


def _knows_noise(part: Component) -> bool:
    drawn = "noise_sd" in part.spec["hypers"] and "noise_sd" not in part.spec["user_priors"]
    return part.has("noise_sd") or not drawn


def has_factors(part: Component) -> bool:
    """Tell whether the result has factors, and kept the draws that say how strong they are."""
    return part.has("loadings") and _knows_noise(part)


def noise_per_column(part: Component) -> bool:
    """Tell whether each column has its own noise."""
    return "noise_sd" in part.spec.get("dims", {})


def covariates(part: Component) -> Table:
    """Return the covariates. The table has no columns if there were none."""
    if "covariates" not in part.spec:
        return Table(np.empty((len(part.rows), 0)), (), part.rows)
    columns = columns_of(part.spec, "covariates")
    return Table(collapsed(part.flat("covariates")[0], columns), columns, part.rows)


def noise_by_column(part: Component) -> np.ndarray:
    """Return the noise's standard deviation in the data's units: draws by columns."""
    noise = part.flat("noise_sd")
    return noise.reshape(len(noise), -1) * np.array(part.spec["scale"])


def factor_strengths(part: Component) -> np.ndarray:
    """Return each draw's singular values of the loadings over the noise, largest first."""
    found = np.linalg.svd(part.flat("loadings") / noise_by_column(part)[:, None], compute_uv=False)
    return np.pad(found, [(0, 0), (0, n_factors(part) - found.shape[1])])


def least_strength(part: Component) -> float:
    """Return that of a needed factor: the noise's own, or what noise fakes in a wide table."""
    aspect = len(part.columns) / len(part.rows)
    return max(1.0, aspect + 2 * aspect**0.5) ** 0.5  # The edge of the Marchenko-Pastur law.


def comparable_units(part: Component) -> xr.DataArray | None:
    """Return each column's noise if the model has columns in different units, or else None."""
    if not (part.spec["standardize"] or noise_per_column(part)) or not _knows_noise(part):
        return None
    noise = xr.DataArray(
        noise_by_column(part).mean(0), [("column", [c.name for c in part.columns])]
    )
    return noise.reindex(column=part.spec["all_columns"], fill_value=1.0)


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
    if not (n := n_factors(part)):
        raise ValueError(
            "This result has no continuous factors. Pass n_factors= to ibp_linear_gaussian or "
            "sparse_crp_product, with a table of at least 2 columns and 4 rows."
        )
    loadings, noise = part.flat("loadings"), noise_by_column(part).mean(0)
    few = loadings[:: 1 + len(loadings) // REFERENCE_DRAWS] / noise
    _, sizes, axes = np.linalg.svd(few.reshape(-1, len(noise)), full_matrices=False)
    target = np.pad(sizes[:n, None] * axes[:n], [(0, max(n - len(axes), 0)), (0, 0)])
    target *= np.sign(target[np.arange(n), np.abs(target).argmax(1)])[:, None]
    left, _, right = np.linalg.svd(target @ (loadings / noise).mT)  # Procrustes' rotation.
    turns, row = left @ right, part.z.dims[2]
    drawn = {
        "scores": ((row, "factor"), part.flat("factor_scores") @ turns.mT),
        "loadings": (("factor", "column"), turns @ loadings),
    }
    coords = {row: part.z[row], "factor": np.arange(n), "column": [c.name for c in part.columns]}
    found = xr.Dataset({"strength": ("factor", np.median(factor_strengths(part), axis=0))}, coords)
    found["needed"] = found["strength"] >= least_strength(part)
    for key, (dims, values) in drawn.items():
        found[key], found[f"{key}_sd"] = (dims, values.mean(0)), (dims, values.std(0))
    return found.reindex(column=part.spec["all_columns"], fill_value=0.0)
