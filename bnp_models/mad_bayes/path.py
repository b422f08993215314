"""How the answer depends on the penalty."""

from contextlib import nullcontext

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import clone

from bnp_models.data.arguments import POSITIVE, TableLike, check_array
from bnp_models.mad_bayes.bp_means import BPMeans
from bnp_models.mad_bayes.columns import columns_checked
from bnp_models.mad_bayes.dp_means import DPMeans
from bnp_models.mad_bayes.occ import PenaltyTooSmallError


def penalty_path(
    estimator: DPMeans | BPMeans, X: TableLike, penalties: ArrayLike | None = None
) -> pd.DataFrame:
    """Fit an estimator at falling penalties. A number of components that lasts is a safe choice.

    Parameters
    ----------
    estimator : DPMeans or BPMeans
        Its other settings are kept. It is not changed.
    X : array_like
    penalties : array_like, optional
        Default: 17 values, from 16 times the estimator's own choice down to a sixteenth of it.

    Returns
    -------
    pandas.DataFrame
        By penalty: ``n_components``, ``residual`` and ``objective``. It ends where the penalty
        becomes too small to fit. `bnp_models.plots.penalty_path` draws it.

    Examples
    --------
    >>> import bnp_models as bnp
    >>> x, truth = bnp.datasets.make_blobs(300, 3, separation=12, random_seed=1)
    >>> len(bnp.penalty_path(bnp.DPMeans(random_state=0), x, [20, 40, 80]))
    3
    """
    if not isinstance(estimator, DPMeans | BPMeans):
        raise TypeError(f"estimator must be a DPMeans or a BPMeans, got {estimator!r}.")
    free = {"n_clusters" if isinstance(estimator, DPMeans) else "n_components": None}
    checked = hasattr(estimator, "penalty_")

    def fitted(**settings: object) -> DPMeans | BPMeans:
        nonlocal checked
        with columns_checked() if checked else nullcontext():
            checked = True
            return clone(estimator).set_params(**free, **settings).fit(X)

    if penalties is None:
        chosen = getattr(estimator, "penalty_", 0) or fitted().penalty_
        penalties = chosen * np.geomspace(16, 1 / 16, 17)
    found: dict[float, tuple[int, float, float]] = {}
    for penalty in np.unique(check_array("penalties", penalties, POSITIVE))[::-1]:
        try:
            fit = fitted(penalty=penalty)
        except PenaltyTooSmallError:
            if not found:
                raise
            break
        n = len(fit.components_)
        found[penalty] = n, fit.objective_ - penalty * n, fit.objective_
    columns = ["n_components", "residual", "objective"]
    return pd.DataFrame.from_dict(found, orient="index", columns=columns).rename_axis("penalty")
