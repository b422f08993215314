"""The posterior similarity of rows."""

from collections.abc import Hashable, Iterable

import numpy as np
import xarray as xr

from bnp_models._jit import compiled
from bnp_models.data.arguments import check_choice
from bnp_models.results.component import Component
from bnp_models.results.kinds import FeaturesResult
from bnp_models.results.summaries.bare import LabelDraws, labelled_component

MOST_ROWS = 20_000  # The matrix then takes 3.2 GB.


def similarity(
    idata: LabelDraws,
    *,
    rows: Iterable[Hashable] | None = None,
    feature: int | None = None,
    name: str | None = None,
) -> xr.DataArray:
    """Return the posterior probability that two rows share a cluster, for every pair.

    For a feature model it is the probability that they have the same value of a feature, averaged
    over those that `features` reports.

    Parameters
    ----------
    idata : xarray.DataTree or array_like
        The result of sampling, or labels from any sampler, as `partition` takes them.
    rows : array_like, optional
        Labels of the rows to compare. Default: all, up to 20,000.
    feature : int, optional
        Use only this one of `features`, such as one view.
    name : str, optional
        Which component, if the model has several.

    Returns
    -------
    xarray.DataArray
        A symmetric matrix with dimensions ``row`` and ``other_row``.

    Examples
    --------
    >>> import bnp_models as bnp
    >>> bnp.similarity([[1, 1, 2], [7, 3, 3]]).values[1]
    array([0.5, 1. , 0.5])
    """
    part = labelled_component(idata, name)
    positions = np.arange(len(part.rows))
    if rows is not None:
        if unknown := [row for row in rows if row not in part.rows]:
            raise ValueError(f"rows has {unknown[0]!r}, which is not a row label of the data.")
        positions = part.rows.get_indexer_for(list(rows))
    if len(positions) > MOST_ROWS:
        raise ValueError(
            f"A similarity matrix of {len(positions):,} rows would take "
            f"{8e-9 * len(positions) ** 2:.0f} GB. Pass rows= to choose up to {MOST_ROWS:,}."
        )
    labels = part.rows[positions].to_numpy()
    coords = [("row", labels), ("other_row", labels)]
    return xr.DataArray(similarity_of(part, positions, feature), coords=coords, name="similarity")


def similarity_of(part: Component, positions: np.ndarray, feature: int | None = None) -> np.ndarray:
    """Return the similarities among the rows at these positions."""
    z = part.flat("z")
    if not isinstance(part, FeaturesResult):
        if feature is not None:
            raise ValueError("feature= is for feature models, and this result has one partition.")
        return share_equal(np.ascontiguousarray(z[:, positions].T))
    found = part.recurring()
    if feature is not None:
        if not found:
            raise ValueError("No feature recurs in half the draws, so feature= has none to choose.")
        found = [found[check_choice("feature", feature, range(len(found)))]]
    if not found:  # Nothing tells the rows apart.
        return np.ones((len(positions), len(positions)))
    labels = [z[each.draws, :, each.slots][:, positions] for each in found]
    return share_equal(np.ascontiguousarray(np.concatenate(labels).T))


@compiled
def share_equal(labels: np.ndarray) -> np.ndarray:
    """For each pair of rows of `labels`, return the share of its columns in which they agree."""
    n_rows, n_draws = labels.shape
    matrix = np.empty((n_rows, n_rows))
    for i in range(n_rows):
        for j in range(i + 1):
            same = 0
            for s in range(n_draws):
                same += labels[i, s] == labels[j, s]
            matrix[i, j] = matrix[j, i] = same / n_draws
    return matrix
