"""Whether the data press a hyperparameter against the end of its default prior."""

import numpy as np
import pymc as pm
import xarray as xr

from bnp_models._pymc.learned import Recipe
from bnp_models.data.table import quoted
from bnp_models.errors import DataWarning
from bnp_models.moves.hyperpriors import CUT, LogNormalPrior, WishartPrior

SOME_DRAWS = 50  # Of each chain.


def edge_problems(model: pm.Model, idata: xr.DataTree) -> list[Warning]:
    """Return a warning if most draws of some hyperparameter are at such an end."""
    posterior, found = idata.children["posterior"].dataset, list[str]()
    # The covariance of factor scores is at its floor whenever clusters vary by noise alone.
    for rv in (each for each in model.free_RVs if not each.name.endswith("score_covariance")):
        recipe = getattr(rv.owner.op, "recipe", None)
        if isinstance(recipe, Recipe) and rv.name in posterior.data_vars:
            prior, draws = recipe.prior, posterior[rv.name]
            values = draws.values[:, :: 1 + draws.shape[1] // SOME_DRAWS]
            if isinstance(prior, LogNormalPrior):
                near = np.abs(np.log(values / prior.median)) > (CUT - 0.5) * prior.sigma
            elif isinstance(prior, WishartPrior):
                near = np.linalg.cholesky(values).diagonal(0, -2, -1) ** 2 < 1.1 * prior.floor
            else:
                continue
            labels = [f"[{each}]" for each in draws[draws.dims[2]].values] if rv.ndim else [""]
            found += [rv.name + labels[j] for j in np.flatnonzero(near.mean((0, 1)) > 0.5)]
    message = (
        f"The data push {quoted(found)} to the edge of the default prior, which then shapes the "
        "answer. Look for tied, collinear or wild values there, or pass your own value or prior."
    )
    return [DataWarning(message)] if found else []
