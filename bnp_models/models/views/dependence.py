"""Which columns of a table belong together."""

import xarray as xr

from bnp_models.data.arguments import check_count
from bnp_models.models.views.draws import column_views, least_size, shared_views
from bnp_models.models.views.result import ViewsResult
from bnp_models.results.component import component


def dependence(
    idata: xr.DataTree, *, min_size: int | None = None, name: str | None = None
) -> xr.DataArray:
    """Return the posterior probability that two columns share a view, for every pair.

    The background is not a view, so two columns with no structure score 0. The diagonal is the
    probability that a column is in any view.

    Parameters
    ----------
    idata : xarray.DataTree
        The result of sampling `sparse_crp_views`.
    min_size : int, optional
        A view with fewer rows than this outside its largest cluster counts as background. Such
        views come and go, since a few stray rows cost almost nothing. Default: 5% of the rows.
    name : str, optional
        Which component, if the model has several.

    Returns
    -------
    xarray.DataArray
        A symmetric matrix with dimensions ``column`` and ``other_column``.

    Examples
    --------
    >>> import bnp_models as bnp
    >>> table, truth = bnp.datasets.make_views(100, (2, 3), 3, 0, random_seed=1)
    >>> idata = bnp.sample(bnp.sparse_crp_views(table), random_seed=1, quiet=True)
    >>> bool(bnp.dependence(idata)[0, 1] > 0.9), bool(bnp.dependence(idata)[0, 3] > 0.1)
    (True, False)
    """
    part = component(idata, name).of_kind(ViewsResult)
    least = least_size(part) if min_size is None else check_count("min_size", min_size)
    view, names = column_views(part, least), part.column_names
    coords = [("column", names), ("other_column", names)]
    return xr.DataArray(shared_views(view), coords, name="dependence")
