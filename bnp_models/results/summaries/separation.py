"""Which columns tell some clusters apart."""

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from bnp_models.data.covariates import expanded
from bnp_models.data.table import Table
from bnp_models.processes.labels import cross_table

MOST_CELLS = 2**22  # That are ranked at once.


def separation(table: Table, labels: np.ndarray, covariates: Table | None = None) -> pd.Series:
    """Return the share of each column's variation that lies between the clusters, largest first.

    Numbers count by their ranks, less what `covariates` explain, and labels by their indicators.
    What so many clusters would explain by chance is taken off.
    """
    groups, found = np.unique(labels, return_inverse=True)[1], np.zeros(len(table.columns))
    known = expanded(*covariates[:2]) if covariates else table.values[:, :0]
    are_labels = np.array([column.traits.needs_indicators for column in table.columns])
    numeric = np.flatnonzero(~are_labels)
    for some in np.array_split(numeric, 1 + len(numeric) * len(groups) // MOST_CELLS):
        ranks = rankdata(table.values[:, some], axis=0, nan_policy="omit")
        whole, within = _squares(ranks, 0 * groups, known), _squares(ranks, groups, known)
        found[some] = 1 - (within + 1e-9) / (whole + 1e-9)
    for j in np.flatnonzero(are_labels):
        seen, n_levels = ~np.isnan(table.values[:, j]), len(table.columns[j].levels)
        counts = cross_table(groups[seen], table.values[seen, j], int(groups.max()) + 1, n_levels)
        found[j] = 1 - (_impurity(counts) + 1e-9) / (_impurity(counts.sum(0)[None]) + 1e-9)
    shares = pd.Series(found.clip(0, 1).round(9), pd.Index(table.names, name="column"))
    return shares.sort_values(ascending=False, kind="stable").rename("separation")


def _squares(x: np.ndarray, groups: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return each column's variance within the groups, given the `known` covariates."""

    def centred(values: np.ndarray) -> np.ndarray:
        return np.nan_to_num(values - pd.DataFrame(values).groupby(groups).transform("mean").values)

    left, seen = centred(x), pd.DataFrame(x).groupby(groups).count().to_numpy()
    if known.size:
        left = (left - centred(known) @ np.linalg.lstsq(centred(known), left)[0]) * ~np.isnan(x)
    free = seen.sum(0) - (seen > 0).sum(0) - known.shape[1]
    return np.where(free > 0, (left**2).sum(0) / np.maximum(free, 1), len(x) ** 2)


def _impurity(counts: np.ndarray) -> float:
    """Return the variance within groups of a column's indicators, from groups by levels."""
    sizes = counts.sum(1)[counts.any(1)]
    free = sizes.sum() - len(sizes)
    return (
        float(sizes.sum() - ((counts**2).sum(1)[counts.any(1)] / sizes).sum()) / free
        if free
        else 1.0
    )
